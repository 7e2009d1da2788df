# SPDX-License-Identifier: Apache-2.0
---
- name: Stop unless the host can switch
  ansible.builtin.import_tasks: check.yaml
  vars:
    internalport_check: ""

- name: Select our driver
  ansible.builtin.import_tasks: settings.yaml
  vars:
    internalport_service: "{{ internalport_nova }}"
    internalport_block: driver
    internalport_settings: |
      [DEFAULT]
      compute_driver = internalport.InternalPortDriver
      [os_vif_internalport]
      link_type = internal
      metrics_file = {{ internalport_metrics_file }}

- name: Restart nova-compute
  ansible.builtin.import_tasks: restart.yaml
  vars:
    internalport_service: "{{ internalport_nova }}"

- name: Wait for our driver
  ansible.builtin.import_tasks: check.yaml
  vars:
    internalport_check: --switched

- name: Remove the preparations that our driver does without
  ansible.builtin.import_tasks: retire.yaml

- name: Convert the running guests
  ansible.builtin.import_tasks: convert.yaml
  vars:
    internalport_link: internal

- name: Stop unless the host is healthy
  ansible.builtin.import_tasks: check.yaml
  vars:
    internalport_check: --switched
