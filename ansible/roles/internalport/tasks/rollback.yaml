# SPDX-License-Identifier: Apache-2.0
---
- name: Look at the host
  ansible.builtin.import_tasks: look.yaml

- name: Stop if the package has gone too early
  ansible.builtin.fail:
    msg: Our drivers are selected, but the package is gone. Install it again.
  when: internalport_installed.rc != 0 and internalport_selected.stdout != ''

- name: Go back to stock
  when: internalport_installed.rc == 0
  block:
    - name: Make our folder
      ansible.builtin.file:
        path: /etc/internalport
        state: directory
        mode: "0755"

    - name: Remove the ports of deleted guests
      ansible.builtin.import_tasks: orphans.yaml

    - name: Go back to stock's firewall
      ansible.builtin.import_tasks: undo-firewall.yaml
      when: "'firewall' in internalport_parts"

    - name: Go back to veths
      ansible.builtin.import_tasks: undo-link.yaml
      when: "'link' in internalport_parts"

- name: Remove the package, unless a part of it stays
  when: internalport_has | dict2items | selectattr('value') | rejectattr('key', 'in', internalport_parts) | list == []
  block:
    - name: Uninstall it
      ansible.builtin.import_tasks: uninstall.yaml
      when: internalport_installed.rc == 0

    - name: Remove our files
      ansible.builtin.file:
        path: /etc/internalport
        state: absent
