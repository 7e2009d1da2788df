# SPDX-License-Identifier: Apache-2.0
title: Density
description: >-
  Two guests on two hosts talk across a router, while each host fills with
  neighbours. These are the rows of OpenStack's study of Neutron's resource
  density, and one with 200 neighbours.

deployment:
  template: l3_east_west.hot
  accommodation: [pair, single_room, compute_nodes: 2]

execution:
  tests:
    - title: Ping
      class: flent
      method: ping
      time: 10
    - title: TCP
      class: iperf3
    - title: UDP
      class: iperf3
      udp: on
      bandwidth: 0
      datagram_size: 32

matrix:
  - segmentation: vxlan
    neighbours:
      - 0
      - {count: 10, network: other, busy: on}
      - {count: 30, network: other, busy: on}
      - {count: 10, network: same, busy: on}
      - {count: 30, network: same, busy: on}
      - {count: 10, network: own, busy: on}
      - {count: 30, network: own, busy: on}
      - {count: 30, network: own}
      - {count: 30, network: own, rules: 500}
      - {count: 200, network: other}
  - segmentation: vxlan
    rules: 1000
