# SPDX-License-Identifier: Apache-2.0
---
- name: Convert every port to {{ internalport_link }}
  ansible.builtin.command: >-
    {{ internalport_command }} convert --to {{ internalport_link }}
    {{ internalport_files }}
  register: internalport_conversion
  changed_when: "': now ' in internalport_conversion.stdout"
