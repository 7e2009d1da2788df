# SPDX-License-Identifier: Apache-2.0
---
# DevStack's own role does this only for GitHub and some of OpenDev.
- name: Put the change where DevStack looks for the plugin
  hosts: all
  become: true
  vars:
    checkout: /opt/stack/os-vif-internalport
  tasks:
    - name: Copy it
      ansible.builtin.copy:
        src: "{{ ansible_user_dir }}/{{ zuul.project.src_dir }}/"
        dest: "{{ checkout }}"
        remote_src: true
        mode: preserve
        owner: stack
        group: stack
