# SPDX-License-Identifier: Apache-2.0
#
# In place of one branch of DevStack, os-vif and Tempest. Each name was looked
# up in the project that defines it.
---
- nodeset:
    name: devstack-single-node-debian-trixie
    nodes:
      - {name: controller, label: debian-trixie}

- nodeset:
    name: devstack-two-node-debian-trixie
    nodes:
      - {name: controller, label: debian-trixie}
      - {name: compute1, label: debian-trixie}
    groups:
      - {name: subnode, nodes: [compute1]}

- job:
    name: devstack
    vars:
      devstack_branch: $branch

- job:
    name: os-vif-ovs-iptables
    parent: devstack
    vars:
      devstack_local_conf:
        post-config:
          /$NEUTRON_CORE_PLUGIN_CONF:
            securitygroup:
              firewall_driver: iptables_hybrid
              enable_ipset: false

- job:
    name: tempest-multinode-full-base
    parent: devstack
