# SPDX-License-Identifier: Apache-2.0
---
- name: See which firewall holds the ports
  ansible.builtin.command: >-
    {{ internalport_command }} advise {{ internalport_files }}
    --format value --column firewall
  register: internalport_layout
  changed_when: false

- name: Hand them over to iptables, once that has their rules
  ansible.builtin.command: >-
    {{ internalport_command }} leave {{ internalport_files }}
  when: internalport_layout.stdout == 'bpf'
  register: internalport_left
  until: internalport_left.rc == 0
  retries: "{{ internalport_health_tries }}"
  delay: 5
  changed_when: true
