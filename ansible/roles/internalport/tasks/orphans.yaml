# SPDX-License-Identifier: Apache-2.0
#
# The port of a guest that was deleted while nova-compute was down would fail
# every check.
---
- name: Look for ports that no guest has
  ansible.builtin.command: >-
    {{ internalport_command }} status --format value --column problems
    {{ internalport_files }}
  register: internalport_problems
  changed_when: false
  failed_when: false

- name: Remove them
  ansible.builtin.command: >-
    {{ internalport_command }} repair --remove-orphans {{ internalport_files }}
  changed_when: true
  # The next check judges the host.
  failed_when: false
  when: internalport_problems.stdout_lines | select('match', 'orphaned:') | list | length > 0
