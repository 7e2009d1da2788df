# SPDX-License-Identifier: Apache-2.0
title: BPF beside the native firewall, over IPv6 inside VXLAN
description: >-
  Two guests on two hosts talk over IPv6. Each host has 149 other ports, which
  is all that the lab holds with BPF.

deployment:
  template: l2.hot
  accommodation: [pair, single_room, compute_nodes: 2]

execution:
  tests:
    - title: Packets
      class: iperf3
      udp: on
      bandwidth: 0
      datagram_size: 32
      time: 1
      sla:
        - "[type == 'agent'] >> (ratio.packets.avg >= 0.95)"
    - title: TCP
      class: iperf3
      time: 1
      sla:
        - "[type == 'agent'] >> (ratio.bandwidth.avg >= 0.95)"
    - title: Connections
      class: netperf
      method: TCP_CRR
      time: 1
      sla:
        - "[type == 'agent'] >> (ratio.transactions.avg >= 0.95)"

matrix:
  - link: direct
    firewall: openvswitch
    segmentation: vxlan
    ip_version: 6
    neighbours: 149
  - link: internal
    firewall: bpf_hybrid
    segmentation: vxlan
    ip_version: 6
    neighbours: 149
