# SPDX-License-Identifier: Apache-2.0
---
- name: Stop unless the package can go
  ansible.builtin.import_tasks: check.yaml
  vars:
    internalport_check: --uninstall

- name: Remove the preparations that stock does without
  ansible.builtin.import_tasks: retire.yaml

- name: Uninstall the package
  ansible.builtin.command: "{{ internalport_uninstall_command }}"
  changed_when: true
