# SPDX-License-Identifier: Apache-2.0
---
- job:
    name: os-vif-internalport-mypy
    parent: openstack-tox
    description: Check the source's types.
    vars:
      tox_envlist: mypy

- job:
    name: os-vif-internalport-functional
    parent: openstack-tox-functional-with-sudo
    description: |
      Test the plugin on the kernel datapath and the driver with Nova's own
      classes, then measure the fabrics.
    nodeset: devstack-single-node-debian-trixie
    timeout: 3600
    run: playbooks/functional.yaml
    post-run: playbooks/publish-results.yaml
    vars:
      internalport_results_dir: "{{ ansible_user_dir }}/internalport-results"

- job:
    name: os-vif-internalport-tempest
    parent: os-vif-ovs-iptables
    description: |
      Run our Tempest scenarios on one node, with the parent's distributed
      and highly available routers.
    nodeset: devstack-single-node-debian-trixie
    override-checkout: &release stable/2026.2
    run: playbooks/tempest.yaml
    post-run: playbooks/publish-results.yaml
    timeout: 10800
    vars: &tempest
      tox_envlist: all
      # Enough for 30 rounds.
      tempest_test_timeout: 2400
      tempest_test_regex: ^internalport_tempest_plugin
      internalport_results_dir: /opt/stack/tempest/internalport-results
      devstack_plugins: &plugins
        os-vif-internalport: "https://{{ zuul.project.canonical_name }}"
      # The parent's choice of firewall would override the plugin's.
      devstack_local_conf:
        post-config:
          /$NEUTRON_CORE_PLUGIN_CONF:
            securitygroup:
              firewall_driver: iptables_hybrid_indexed
              enable_ipset: true
        # On shared nodes, emulated guests are too noisy for the defaults.
        test-config:
          $TEMPEST_CONFIG:
            internalport: &minimums
              min_tcp_ratio: 0.7
              min_udp_ratio: 0.7
              min_ping_ratio: 0
              min_no_offloads_ratio: 0.7

- job:
    name: os-vif-internalport-tempest-multinode
    parent: tempest-multinode-full-base
    description: Run our Tempest scenarios on two nodes.
    nodeset: devstack-two-node-debian-trixie
    override-checkout: *release
    run: playbooks/tempest.yaml
    post-run: playbooks/publish-results.yaml
    vars:
      <<: *tempest
      devstack_local_conf:
        test-config:
          $TEMPEST_CONFIG:
            internalport:
              <<: *minimums
              ssh_command: ssh -l stack -oStrictHostKeyChecking=accept-new
    group-vars:
      subnode:
        devstack_plugins: *plugins

- job:
    name: os-vif-internalport-tempest-master
    parent: os-vif-internalport-tempest
    description: Run our Tempest scenarios against Nova's and Neutron's master.
    override-checkout: master

- job:
    name: os-vif-internalport-compare
    parent: os-vif-internalport-tempest
    description: |
      Run Rally's tasks on stock drivers and on ours, in turns, and publish
      the comparison.
    run: playbooks/compare.yaml
    vars:
      internalport_results_dir: /opt/stack/internalport-results
      # One rerun a turn, at a size that fits the job's time.
      internalport_rally_parameters: {times: 100, concurrency: 10, reruns: 1,
                                      servers: 6, server_concurrency: 2}
