# SPDX-License-Identifier: Apache-2.0
#
# Stock nova-compute cannot start with an internal port, so the order matters.
# isolate_vif and the meters stay: they are as good for veths.
---
- name: Look at the host
  ansible.builtin.import_tasks: look.yaml

- name: Go back to stock
  when: internalport_installed.rc == 0
  block:
    - name: Make our folder
      ansible.builtin.file:
        path: /etc/internalport
        state: directory
        mode: "0755"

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
          metrics_file = {{ internalport_metrics_file }}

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

    - name: Stop unless the package can go
      ansible.builtin.import_tasks: check.yaml
      vars:
        internalport_check: --uninstall

    - name: Restart nova-compute
      ansible.builtin.import_tasks: restart.yaml
      vars:
        internalport_service: "{{ internalport_nova }}"

    - name: See whether the unit is installed
      ansible.builtin.stat:
        path: /etc/systemd/system/internalport-silence.service
      register: internalport_unit

    - name: Disable it
      ansible.builtin.systemd_service:
        name: internalport-silence
        enabled: false
        state: stopped
      when: internalport_unit.stat.exists

    - name: Unload the rules that kept the host silent
      ansible.builtin.command: >-
        nft 'add table {{ item }} internalport;
        delete table {{ item }} internalport'
      loop: [inet, arp]
      changed_when: true

    - name: Uninstall the package
      ansible.builtin.command: "{{ internalport_uninstall_command }}"
      changed_when: true

- name: Remove our files
  ansible.builtin.file:
    path: "{{ item }}"
    state: absent
  loop:
    - /etc/internalport
    - /etc/systemd/system/internalport-silence.service
