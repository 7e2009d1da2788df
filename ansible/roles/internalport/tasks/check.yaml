# SPDX-License-Identifier: Apache-2.0
---
- name: Wait for a clean check {{ internalport_check }}
  ansible.builtin.command: >-
    {{ internalport_command }} check {{ internalport_check }}
    {{ internalport_files }} --format value
  register: internalport_health
  until: internalport_health.rc == 0
  retries: "{{ internalport_health_tries }}"
  delay: 5
  changed_when: false
