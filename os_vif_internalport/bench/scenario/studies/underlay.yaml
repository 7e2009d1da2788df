# SPDX-License-Identifier: Apache-2.0
title: Two hosts over VLAN, GRE and VXLAN
description: >-
  What the MTU, the card's offloads and the kind of bridge beneath br-int do to
  TCP between guests of two hosts, with the hosts' own traffic as the limit.
  After a study of Mirantis OpenStack 6.1.

deployment:
  template: l2.hot
  accommodation: [pair, single_room, compute_nodes: 2]

execution:
  tests:
    - title: TCP
      class: iperf3

matrix:
  - link: [veth, host-to-host]
    underlay: [ovs, linux]
    segmentation: [vlan, gre, vxlan]
    mtu: [1500, 9000]
    offloads: [off, on]
  # Ours, on the tuned hosts.
  - link: internal
    firewall: iptables_hybrid_indexed
    segmentation: [vlan, gre, vxlan]
    mtu: 9000
