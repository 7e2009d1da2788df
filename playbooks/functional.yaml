# SPDX-License-Identifier: Apache-2.0
---
- name: Test and measure on the kernel datapath
  hosts: all
  tasks:
    - name: Load the modules that spare the lab its VM
      become: true
      ansible.builtin.command: modprobe --all openvswitch br_netfilter
      changed_when: true

    # These assert that ports are internal, and that Nova loads our driver.
    - name: Run the tests
      ansible.builtin.command:
        cmd: tools/test kernel operate
        chdir: "{{ zuul.project.src_dir }}"
      changed_when: false

    # With the node's own Python, as it has no micromamba.
    - name: Test the drivers
      become: true
      ansible.builtin.command:
        cmd: .venv/bin/tox -e functional-nova-newest,functional-firewall-newest
        chdir: "{{ zuul.project.src_dir }}"
      changed_when: false

    - name: Measure the fabrics
      ansible.builtin.command:
        cmd: tools/quickstart --output {{ internalport_results_dir }}/fabrics
        chdir: "{{ zuul.project.src_dir }}"
      changed_when: true
