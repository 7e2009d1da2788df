# SPDX-License-Identifier: Apache-2.0
#
# For --check. The package is run from a temporary folder, if need be.
---
- name: Look at the host
  ansible.builtin.import_tasks: look.yaml

- name: Look at its release
  ansible.builtin.import_tasks: release.yaml

- name: Ask what it would gain
  ansible.builtin.shell: |
    set -e
    {% if internalport_installed.rc != 0 %}
    export PYTHONPATH="$(mktemp -d)"
    trap 'rm -rf "$PYTHONPATH"' EXIT
    {{ internalport_unpack_command }} "$PYTHONPATH" >&2
    {% endif %}
    {{ internalport_command }} advise --format json {{ internalport_files }}
  register: internalport_advice
  check_mode: false
  changed_when: false
  failed_when: false
  when: internalport_release.rc == 0

- name: Print the fleet's table
  ansible.builtin.debug:
    msg: "{{ lookup('template', 'fleet.j2').splitlines() }}"
  run_once: true  # noqa: run-once[task]
