# SPDX-License-Identifier: Apache-2.0
---
- name: Stop unless iptables could take over from the BPF firewall
  ansible.builtin.import_tasks: bridges.yaml
  when: internalport_had_bpf

- name: Select the former firewall driver
  ansible.builtin.import_tasks: deselect.yaml
  vars:
    internalport_service: "{{ internalport_agent }}"
    internalport_block: firewall
    internalport_option: firewall_driver
    internalport_ours: "(?:{{ internalport_our_firewalls }})"
    internalport_stocks: iptables_hybrid

- name: Start it
  ansible.builtin.import_tasks: start-firewall.yaml
  vars:
    internalport_wants_bpf: false
