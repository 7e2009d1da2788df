# SPDX-License-Identifier: Apache-2.0
---
- name: Select our firewall driver
  ansible.builtin.import_tasks: settings.yaml
  vars:
    internalport_service: "{{ internalport_agent }}"
    internalport_block: firewall
    internalport_settings: |
      [securitygroup]
      firewall_driver = {{ internalport_firewall_driver }}

- name: Restart the agent
  ansible.builtin.import_tasks: restart.yaml
  vars:
    internalport_service: "{{ internalport_agent }}"

- name: Take over from the BPF firewall
  ansible.builtin.import_tasks: leave-bpf.yaml
  when: internalport_firewall_driver != 'bpf_hybrid'

- name: Stop unless the firewall is healthy
  ansible.builtin.import_tasks: check.yaml
  vars:
    internalport_check: --firewall
