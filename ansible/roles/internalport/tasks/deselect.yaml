# SPDX-License-Identifier: Apache-2.0
---
- name: Remove our block for the {{ internalport_block }}
  ansible.builtin.import_tasks: settings.yaml
  vars:
    internalport_settings: ""

- name: Undo what was set by hand
  ansible.builtin.replace:
    path: "{{ item }}"
    regexp: "^({{ internalport_option }} *[=:] *){{ internalport_ours }}\\b"
    replace: "\\g<1>{{ internalport_stocks }}"
  loop: "{{ internalport_service.files }}"
