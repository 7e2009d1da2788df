# SPDX-License-Identifier: Apache-2.0
---
- name: With --check, only describe the fleet
  hosts: "{{ internalport_hosts | default('compute') }}"
  become: true
  gather_facts: false
  tasks:
    - name: Run the role
      ansible.builtin.include_role:
        name: internalport
        tasks_from: advise
      when: ansible_check_mode

- name: Switch compute hosts to internal ports
  hosts: "{{ internalport_hosts | default('compute') }}"
  become: true
  gather_facts: false
  # The first host is the canary.
  serial:
    - 1
    - "{{ internalport_batch | default('10%') }}"
  any_errors_fatal: true
  tasks:
    - name: Run the role
      ansible.builtin.include_role:
        name: internalport
        tasks_from: switch
      when: not ansible_check_mode
