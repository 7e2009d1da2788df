# SPDX-License-Identifier: Apache-2.0
#
# Puts a named block of settings at the end of a service's last file, or
# removes an empty one. Of two values for an option the last counts, so
# removing the block brings back what was there before.
---
- name: Write the settings of {{ internalport_block }}
  vars:
    internalport_is_here: >-
      {{ internalport_settings != '' and item == internalport_service.files | last }}
  ansible.builtin.blockinfile:
    path: "{{ item }}"
    marker: "# {mark} os-vif-internalport: {{ internalport_block }}"
    block: "{{ internalport_settings }}"
    state: "{{ 'present' if internalport_is_here else 'absent' }}"
  loop: "{{ internalport_service.files }}"
