# SPDX-License-Identifier: Apache-2.0
---
- name: Look at the host
  ansible.builtin.import_tasks: look.yaml

- name: Stop unless the firewall driver is one of ours
  ansible.builtin.assert:
    that: internalport_firewall_driver in internalport_our_firewalls.split('|')
    fail_msg: internalport_firewall_driver must be {{ internalport_our_firewalls }}
    quiet: true

- name: Stop unless that driver has such a bypass
  ansible.builtin.assert:
    that: >-
      internalport_bpf_bypass in ['', 'none']
      or internalport_bpf_bypass in ['host', 'all'] and internalport_firewall_driver == 'bpf_hybrid'
    fail_msg: internalport_bpf_bypass must be none, or with bpf_hybrid host or all
    quiet: true

- name: Stop unless its release is supported
  ansible.builtin.import_tasks: release.yaml

- name: Install or upgrade the package
  ansible.builtin.command: "{{ internalport_install_command }}"
  changed_when: false

- name: See which version that left
  ansible.builtin.command: "{{ internalport_command }} --version"
  register: internalport_version
  changed_when: internalport_version.stdout != internalport_installed.stdout

- name: Stop unless the BPF firewall works on this host
  ansible.builtin.command: >-
    {{ internalport_command }} rehearse --firewall bpf_hybrid
  changed_when: false
  when: "'firewall' in internalport_parts and internalport_firewall_driver == 'bpf_hybrid'"

- name: Make our folder
  ansible.builtin.file:
    path: /etc/internalport
    state: directory
    mode: "0755"

- name: Remove the ports of deleted guests
  ansible.builtin.import_tasks: orphans.yaml

- name: Stop unless the host has a working hybrid firewall
  ansible.builtin.import_tasks: check.yaml
  vars:
    internalport_check: --firewall
  # Otherwise an earlier run has checked, and may owe the agent its restart.
  when: not internalport_has.firewall

- name: Switch the firewall
  ansible.builtin.import_tasks: firewall.yaml
  when: "'firewall' in internalport_parts"

- name: Switch the links
  ansible.builtin.import_tasks: link.yaml
  when: "'link' in internalport_parts"
