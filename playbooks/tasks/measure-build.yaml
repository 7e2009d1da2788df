# SPDX-License-Identifier: Apache-2.0
---
- name: Choose the drivers
  ansible.builtin.lineinfile:
    path: "{{ option.path }}"
    regexp: ^{{ option.name }} =
    line: "{{ option.name }} = {{ option[item] }}"
  loop_control:
    loop_var: option
  loop:
    - path: /etc/nova/nova-cpu.conf
      name: compute_driver
      stock: libvirt.LibvirtDriver
      ours: internalport.InternalPortDriver
    - path: /etc/neutron/plugins/ml2/ml2_conf.ini
      name: firewall_driver
      stock: iptables_hybrid
      ours: iptables_hybrid_indexed

- name: Restart them
  become: true
  become_user: root
  ansible.builtin.systemd_service:
    name: devstack@{{ service }}
    state: restarted
    daemon_reload: true
  loop_control:
    loop_var: service
  loop: [n-cpu, q-agt]

- name: See that our driver is in use only when it is meant to be
  ansible.builtin.command: >-
    sudo {{ venv }}/bin/internalport check --switched
    --config-file /etc/nova/nova-cpu.conf
  register: check
  until: (check.rc == 0) == (item == 'ours')
  retries: 24
  delay: 5
  changed_when: false
  failed_when: (check.rc == 0) != (item == 'ours')

# A failed SLA leaves a result, and the comparison judges that.
- name: Run the tasks
  ansible.builtin.shell:
    cmd: >-
      source /opt/stack/devstack/openrc admin admin &&
      {{ checkout }}/rally-jobs/run {{ internalport_results_dir }}/{{ item }}
      {{ internalport_rally_parameters | to_json | quote }}
    executable: /bin/bash
  environment:
    INTERNALPORT_SETTINGS: --config-file /etc/nova/nova-cpu.conf
  register: rally
  changed_when: true
  failed_when: rally.rc > 1
