# SPDX-License-Identifier: Apache-2.0
#
# A host with the BPF firewall needs no br_netfilter. Without it an iptables
# driver would start all the same, and leave every new port open.
---
- name: See whether bridges pass their traffic to iptables
  ansible.builtin.command: >-
    cat /proc/sys/net/bridge/bridge-nf-call-iptables
    /proc/sys/net/bridge/bridge-nf-call-ip6tables
  register: internalport_bridges
  changed_when: false
  failed_when: false

- name: Stop unless they do
  ansible.builtin.assert:
    that: internalport_bridges.stdout_lines == ['1', '1']
    fail_msg: >-
      iptables would filter no guest. Load br_netfilter, and set
      net.bridge.bridge-nf-call-iptables and -ip6tables to 1, also at boot.
    quiet: true
