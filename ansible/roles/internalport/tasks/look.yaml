# SPDX-License-Identifier: Apache-2.0
---
- name: See whether the package is installed
  ansible.builtin.command: "{{ internalport_command }} --version"
  register: internalport_installed
  changed_when: false
  failed_when: >-
    internalport_installed.rc != 0
    and 'os_vif_internalport' not in internalport_installed.stderr
