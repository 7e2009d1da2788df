# SPDX-License-Identifier: Apache-2.0
---
- name: Deploy the cloud
  hosts: all
  roles:
    - orchestrate-devstack

- name: Compare stock drivers with ours
  hosts: all
  become: true
  become_user: stack
  vars:
    checkout: /opt/stack/os-vif-internalport
    venv: /opt/stack/data/venv
  environment:
    PATH: "{{ venv }}/bin:/opt/stack/rally/bin:/usr/sbin:/usr/bin"
  tasks:
    - name: Install Rally, apart from OpenStack
      ansible.builtin.pip:
        requirements: "{{ checkout }}/rally-jobs/requirements.txt"
        virtualenv: /opt/stack/rally
        virtualenv_command: python3 -m venv

    - name: Install the benchmark
      ansible.builtin.pip:
        name: "{{ checkout }}[bench]"
        virtualenv: "{{ venv }}"

    # Neutron's agent may never exit on SIGTERM, whichever firewall it has, and
    # DevStack's unit would wait 300 s at each turn.
    - name: Stop waiting for the agent sooner
      become: true
      become_user: root
      ansible.builtin.lineinfile:
        path: /etc/systemd/system/devstack@q-agt.service
        regexp: ^TimeoutStopSec\b
        line: TimeoutStopSec = 15
        insertafter: ^\[Service\]

    # In turns, so that a drift of the node meets both alike.
    - name: Measure
      ansible.builtin.include_tasks: tasks/measure-build.yaml
      loop: [stock, ours, ours, stock, stock, ours, ours, stock]

    - name: Compare
      ansible.builtin.command:
        cmd: internalport-bench compare stock ours --output comparison
        chdir: "{{ internalport_results_dir }}"
      register: comparison
      changed_when: true
      failed_when: comparison.rc > 1

    - name: Draw the reports
      ansible.builtin.command:
        cmd: internalport-bench report --format html,junit {{ item }}
        chdir: "{{ internalport_results_dir }}"
      loop: [stock, ours, comparison]
      changed_when: true

    - name: Fail on a regression
      ansible.builtin.assert:
        that: comparison.rc == 0
        fail_msg: "{{ comparison.stdout }}"
