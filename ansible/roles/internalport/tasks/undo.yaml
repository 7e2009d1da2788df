# SPDX-License-Identifier: Apache-2.0
#
# Stock nova-compute cannot start with an internal port, so the order matters.
---
- name: Make our folder
  ansible.builtin.file:
    path: /etc/internalport
    state: directory
    mode: "0755"

- name: Select the former firewall driver
  ansible.builtin.import_tasks: settings.yaml
  vars:
    internalport_service: "{{ internalport_agent }}"
    internalport_block: firewall
    internalport_settings: ""

- name: Restart the agent
  ansible.builtin.import_tasks: restart.yaml
  vars:
    internalport_service: "{{ internalport_agent }}"

- name: Stop unless the firewall is healthy
  ansible.builtin.import_tasks: check.yaml
  vars:
    internalport_check: --firewall

- name: Make every link a veth
  when: "'driver' in internalport_selected.stdout"
  block:
    - name: Give new ports a veth
      ansible.builtin.import_tasks: settings.yaml
      vars:
        internalport_service: "{{ internalport_nova }}"
        internalport_block: driver
        internalport_settings: |
          [DEFAULT]
          compute_driver = internalport.InternalPortDriver
          [os_vif_internalport]
          link_type = veth

    - name: Restart nova-compute
      ansible.builtin.import_tasks: restart.yaml
      vars:
        internalport_service: "{{ internalport_nova }}"

    - name: Convert the running guests
      ansible.builtin.import_tasks: convert.yaml
      vars:
        internalport_link: veth

    - name: Select the former driver
      ansible.builtin.import_tasks: settings.yaml
      vars:
        internalport_service: "{{ internalport_nova }}"
        internalport_block: driver
        internalport_settings: ""

- name: Stop unless the package can go
  ansible.builtin.import_tasks: check.yaml
  vars:
    internalport_check: --uninstall

- name: Remove the preparations that stock does without
  ansible.builtin.import_tasks: retire.yaml

- name: See whether we have ever restarted nova-compute
  ansible.builtin.stat:
    path: /etc/internalport/{{ internalport_nova.file | basename }}.started
  register: internalport_restarted

- name: Start stock's driver
  when: internalport_restarted.stat.exists
  block:
    - name: Restart nova-compute
      ansible.builtin.import_tasks: restart.yaml
      vars:
        internalport_service: "{{ internalport_nova }}"

    - name: Stop unless nova-compute is running
      ansible.builtin.command: "{{ internalport_verify_nova }}"
      changed_when: false

- name: Uninstall the package
  ansible.builtin.command: "{{ internalport_uninstall_command }}"
  changed_when: true
