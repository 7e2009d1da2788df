# SPDX-License-Identifier: Apache-2.0
---
- name: Test the BPF firewall
  hosts: all
  tasks:
    - name: Load the modules that the stock firewall beside it needs
      become: true
      ansible.builtin.command: modprobe --all openvswitch br_netfilter
      changed_when: true

    - name: Run the tests
      ansible.builtin.command:
        cmd: tools/test bpf
        chdir: "{{ zuul.project.src_dir }}"
      changed_when: false
