# SPDX-License-Identifier: Apache-2.0
#
# A handler would be lost if the play stopped between a change and its
# restart, so the host remembers the files and our version with which its
# service last started.
---
- name: Restart the service, unless it has started with both
  vars:
    internalport_stamp: >-
      /etc/internalport/{{ internalport_service.files | last | basename }}.started
  ansible.builtin.shell: |
    set -e
    stamp={{ internalport_stamp | quote }}
    start=$(sha1sum {{ internalport_service.files | map('quote') | join(' ') }})
    start=$start' '{{ (internalport_version | default(internalport_installed)).stdout | quote }}
    if [ ! -e "$stamp" ] || [ "$(cat "$stamp")" != "$start" ]; then
        # If this fails, the service no longer runs with the old files either.
        rm -f "$stamp"
        {{ internalport_service.restart }}
        echo "$start" >"$stamp"
        echo "$stamp"
    fi
  register: internalport_restart
  changed_when: internalport_stamp in internalport_restart.stdout
