# SPDX-License-Identifier: Apache-2.0
---
- name: See whether the package is installed
  ansible.builtin.command: "{{ internalport_command }} --version"
  register: internalport_installed
  changed_when: false
  failed_when: >-
    internalport_installed.rc != 0
    and "No module named 'os_vif_internalport'"
    not in internalport_installed.stderr

- name: Look for the file in which Debian's packages name the driver
  ansible.builtin.stat:
    path: /etc/nova/nova-compute.conf
  register: internalport_debian

- name: See which of our drivers an earlier run has selected
  ansible.builtin.command:
    argv: >-
      {{ ['grep', '-shE', 'BEGIN os-vif-internalport: (driver|firewall)',
      internalport_agent_conf] + internalport_nova_files }}
  register: internalport_selected
  changed_when: false
  failed_when: false
