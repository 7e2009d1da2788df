# SPDX-License-Identifier: Apache-2.0
---
- name: Restart the agent
  ansible.builtin.import_tasks: restart.yaml
  vars:
    internalport_service: "{{ internalport_agent }}"

- name: Take over from the BPF firewall
  ansible.builtin.import_tasks: leave-bpf.yaml
  when: not internalport_wants_bpf | bool

- name: Stop unless the firewall is healthy
  ansible.builtin.import_tasks: check.yaml
  vars:
    internalport_check: --firewall
