# SPDX-License-Identifier: Apache-2.0
title: L3 east-west on one host
description: >-
  Two guests of one host talk across a router. The limits are those of
  OpenStack's published Shaker study, which were set for real hardware. The
  last one of each test is ours, and holds on any machine.

deployment:
  template: l3_east_west.hot
  accommodation: [pair, double_room, compute_nodes: 1]

execution:
  tests:
    - title: Ping
      class: flent
      method: ping
      time: 10
      sla:
        - "[type == 'agent'] >> (stats.ping_icmp.avg < 2.0)"
        - "[type == 'agent'] >> (ratio.ping_icmp.avg < 1.1)"
    - title: TCP
      class: iperf3
      sla:
        - "[type == 'agent'] >> (stats.bandwidth.avg > 5000)"
        - "[type == 'agent'] >> (stats.retransmits.max < 10)"
        - "[type == 'agent'] >> (ratio.bandwidth.avg > 0.9)"
    - title: UDP
      class: iperf3
      udp: on
      bandwidth: 0
      datagram_size: 32
      sla:
        - "[type == 'agent'] >> (stats.packets.avg > 100000)"
        - "[type == 'agent'] >> (ratio.packets.avg > 0.9)"
