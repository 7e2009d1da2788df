# SPDX-License-Identifier: Apache-2.0
---
- name: Stop unless iptables could take over from the BPF firewall
  ansible.builtin.import_tasks: bridges.yaml
  when: internalport_had_bpf and internalport_firewall_driver != 'bpf_hybrid'

- name: See what an earlier run has set
  ansible.builtin.command:
    argv: >-
      {{ ['sed', '-n', '/^# BEGIN os-vif-internalport: firewall$/,/^# END /{/^#/!p}']
      + internalport_agent_files }}
  register: internalport_former
  changed_when: false

- name: Change the driver, or else change it back
  vars:
    internalport_service: "{{ internalport_agent }}"
    internalport_block: firewall
  block:
    - name: Select our firewall driver
      ansible.builtin.import_tasks: settings.yaml
      vars:
        internalport_reach: >-
          {{ internalport_bpf_bypass or internalport_former.stdout
          | regex_findall('bpf_bypass = ([a-z]+)') | join }}
        internalport_settings: |
          [securitygroup]
          firewall_driver = {{ internalport_firewall_driver }}
          {% if internalport_reach and internalport_firewall_driver == 'bpf_hybrid' %}
          bpf_bypass = {{ internalport_reach }}
          {% endif %}

    - name: Start it
      ansible.builtin.import_tasks: start-firewall.yaml
      vars:
        internalport_wants_bpf: "{{ internalport_firewall_driver == 'bpf_hybrid' }}"

  rescue:
    - name: Put the former setting back
      ansible.builtin.import_tasks: settings.yaml
      vars:
        internalport_settings: "{{ internalport_former.stdout }}"

    - name: Start the former driver
      ansible.builtin.import_tasks: start-firewall.yaml
      vars:
        internalport_wants_bpf: "{{ internalport_had_bpf }}"

    - name: Stop at this host
      ansible.builtin.fail:
        msg: >-
          The agent did not come up healthy with {{ internalport_firewall_driver }}.
          It has its former setting again, and is healthy with that.
