# SPDX-License-Identifier: Apache-2.0
---
- name: Deploy the cloud
  hosts: all
  roles:
    - orchestrate-devstack

# A parent job's post-config settings override those of a plugin.
- name: See that our driver is really in use
  hosts: all
  any_errors_fatal: true
  tasks:
    - name: Check the host
      become: true
      ansible.builtin.command: >-
        /opt/stack/data/venv/bin/internalport check --switched
        --config-file /etc/nova/nova-cpu.conf
      changed_when: false

- name: Run the scenarios
  hosts: tempest
  pre_tasks:
    - name: Let Tempest convert ports, and enter routers' namespaces
      become: true
      ansible.builtin.copy:
        content: "tempest ALL=(root) NOPASSWD:ALL\n"
        dest: /etc/sudoers.d/52_internalport
        mode: "0440"
        validate: visudo -cf %s

    - name: Let Tempest log in to the other nodes
      ansible.builtin.include_role:
        name: copy-build-sshkey
      vars:
        copy_sshkey_target_user: tempest
  roles:
    - setup-tempest-run-dir
    - setup-tempest-data-dir
    - acl-devstack-files
    - run-tempest
