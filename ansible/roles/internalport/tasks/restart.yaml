# SPDX-License-Identifier: Apache-2.0
#
# A handler would be lost if the play stopped between a change and its
# restart, so the host remembers the file and our version with which its
# service last started.
---
- name: Look at {{ internalport_service.file }}
  ansible.builtin.stat:
    path: "{{ internalport_service.file }}"
  register: internalport_now

- name: Restart the service, unless it has started with both
  vars:
    internalport_stamp: >-
      /etc/internalport/{{ internalport_service.file | basename }}.started
    internalport_start: >-
      {{ internalport_now.stat.checksum }}
      {{ (internalport_version | default(internalport_installed)).stdout }}
  ansible.builtin.shell: |
    set -e
    stamp={{ internalport_stamp | quote }}
    if ! grep -qsxF {{ internalport_start | quote }} "$stamp"; then
        {{ internalport_service.restart }}
        echo {{ internalport_start | quote }} >"$stamp"
        cat "$stamp"
    fi
  register: internalport_restart
  changed_when: internalport_now.stat.checksum in internalport_restart.stdout
