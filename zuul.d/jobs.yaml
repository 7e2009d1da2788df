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
    name: os-vif-internalport-functional-bpf
    parent: openstack-tox-functional-with-sudo
    description: |
      Test the BPF firewall beside Neutron's own, and on the kernel datapath
      without br_netfilter, with the bypass and without.
    nodeset: devstack-single-node-debian-trixie
    timeout: 3600
    run: playbooks/bpf.yaml

# It names no branch: a job's ancestors come from the one that its parent names.
- job:
    name: os-vif-internalport-tempest-base
    parent: os-vif-ovs-iptables
    abstract: true
    description: |
      Run our Tempest scenarios on one node, with the parent's distributed
      and highly available routers.
    nodeset: devstack-single-node-debian-trixie
    pre-run: playbooks/place-checkout.yaml
    run: playbooks/tempest.yaml
    post-run: playbooks/publish-results.yaml
    timeout: 10800
    vars: &tempest
      tox_envlist: all
      # Enough for 30 rounds of TCP.
      tempest_test_timeout: 1500
      # An emulated guest's own cost would hide the link.
      tempest_test_regex: ^internalport_tempest_plugin\.tests\.(?!test_speed)
      internalport_results_dir: /opt/stack/tempest/internalport-results
      # Named, so that no job falls back to another firewall unseen.
      internalport_firewall: bpf_hybrid
      devstack_localrc: &localrc
        INTERNALPORT_FIREWALL: "{{ internalport_firewall }}"
      devstack_plugins: &plugins
        os-vif-internalport: "file://{{ ansible_user_dir }}/{{ zuul.project.src_dir }}"
      # The parent's choice of firewall would override the plugin's.
      devstack_local_conf:
        post-config:
          /$NEUTRON_CORE_PLUGIN_CONF:
            securitygroup:
              firewall_driver: "{{ internalport_firewall }}"
              enable_ipset: true
        # Shared nodes are too noisy for the default of 0.90.
        test-config:
          $TEMPEST_CONFIG:
            internalport: &minimums
              measures: tcp
              min_tcp_ratio: 0.7

- job:
    name: os-vif-internalport-tempest
    parent: os-vif-internalport-tempest-base
    description: Test the behaviour of virtual machines' ports, on one node.
    # It must be a branch of DevStack and of os-vif: see noop in project.yaml.
    override-checkout: &release stable/2026.2

- job:
    name: os-vif-internalport-tempest-master
    parent: os-vif-internalport-tempest-base
    description: The same, against Nova's and Neutron's master.
    override-checkout: master

- job:
    name: os-vif-internalport-tempest-indexed
    parent: os-vif-internalport-tempest
    description: Test that behaviour with the indexed iptables firewall.
    vars:
      internalport_firewall: iptables_hybrid_indexed

- job:
    name: os-vif-internalport-tempest-speed
    parent: os-vif-internalport-tempest-indexed
    description: |
      Between containers, demand 3 times the bandwidth of a veth without
      offloads, and 0.70 of a veth's.
    vars:
      tempest_test_regex: ^internalport_tempest_plugin\.tests\.test_speed
      devstack_localrc:
        INTERNALPORT_SERVERS: lxc

- job:
    name: os-vif-internalport-tempest-multinode
    parent: tempest-multinode-full-base
    description: Test behaviour on two nodes, and the bandwidth between them.
    nodeset: devstack-two-node-debian-trixie
    override-checkout: *release
    pre-run: playbooks/place-checkout.yaml
    run: playbooks/tempest.yaml
    post-run: playbooks/publish-results.yaml
    timeout: 10800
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
        devstack_localrc: *localrc
        devstack_plugins: *plugins

- job:
    name: os-vif-internalport-compare
    parent: os-vif-internalport-tempest-indexed
    description: |
      Run Rally's tasks on stock drivers and on ours, in turns, and publish
      the comparison.
    run: playbooks/compare.yaml
    vars:
      internalport_results_dir: /opt/stack/internalport-results
      # One rerun a turn, at a size that fits the job's time.
      internalport_rally_parameters: {times: 100, concurrency: 10, reruns: 1,
                                      servers: 6, server_concurrency: 2}
