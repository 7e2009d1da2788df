# SPDX-License-Identifier: Apache-2.0
---
- name: Install the rules that keep the host silent
  ansible.builtin.copy:
    src: "{{ role_path }}/../../../etc/silence.nft"
    dest: /etc/internalport/
    mode: "0644"
  register: internalport_rules

- name: See whether they are loaded
  ansible.builtin.command: nft list tables
  register: internalport_tables
  changed_when: false

- name: Load them
  ansible.builtin.command: nft -f /etc/internalport/silence.nft
  when: >-
    internalport_rules is changed
    or internalport_tables.stdout.count(' internalport') != 2
  changed_when: true

- name: Load them at each boot
  when: internalport_use_systemd
  block:
    - name: Install their unit
      ansible.builtin.copy:
        src: "{{ role_path }}/../../../etc/internalport-silence.service"
        dest: /etc/systemd/system/
        mode: "0644"

    - name: Enable it
      ansible.builtin.systemd_service:
        name: internalport-silence
        daemon_reload: true
        enabled: true
        state: started
