# SPDX-License-Identifier: Apache-2.0
title: BPF beside the native firewall, over IPv6
description: >-
  Two guests on one host talk over IPv6, beside 200 other ports.

deployment:
  template: l2.hot
  accommodation: [pair, double_room, compute_nodes: 1]

execution:
  tests:
    - title: Packets
      class: iperf3
      udp: on
      bandwidth: 0
      datagram_size: 32
      time: 1
      sla:
        - "[type == 'agent'] >> (ratio.packets.avg >= 0.92)"
    - title: TCP
      class: iperf3
      time: 1
      sla:
        - "[type == 'agent'] >> (ratio.bandwidth.avg >= 0.92)"
    - title: Connections
      class: netperf
      method: TCP_CRR
      time: 1
      sla:
        - "[type == 'agent'] >> (ratio.transactions.avg >= 0.95)"

matrix:
  - {link: direct, firewall: openvswitch, ip_version: 6, neighbours: 200}
  - {link: internal, firewall: bpf_hybrid, ip_version: 6, neighbours: 200}
