# SPDX-License-Identifier: Apache-2.0
---
- name: Look at the host
  ansible.builtin.import_tasks: look.yaml

- name: Stop if the package has gone too early
  ansible.builtin.fail:
    msg: Our drivers are selected, but the package is gone. Install it again.
  when: internalport_installed.rc != 0 and internalport_selected.stdout != ''

- name: Go back to stock
  ansible.builtin.import_tasks: undo.yaml
  when: internalport_installed.rc == 0

- name: Remove our files
  ansible.builtin.file:
    path: /etc/internalport
    state: absent
