# SPDX-License-Identifier: Apache-2.0
---
- name: Select the former firewall driver
  ansible.builtin.import_tasks: deselect.yaml
  vars:
    internalport_service: "{{ internalport_agent }}"
    internalport_block: firewall
    internalport_option: firewall_driver
    internalport_ours: "(?:{{ internalport_our_firewalls }})"
    internalport_stocks: iptables_hybrid

- name: Restart the agent
  ansible.builtin.import_tasks: restart.yaml
  vars:
    internalport_service: "{{ internalport_agent }}"

- name: Take over from the BPF firewall
  ansible.builtin.import_tasks: leave-bpf.yaml

- name: Stop unless the firewall is healthy
  ansible.builtin.import_tasks: check.yaml
  vars:
    internalport_check: --firewall
