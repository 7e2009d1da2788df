# SPDX-License-Identifier: Apache-2.0
#
# Stock nova-compute cannot start with an internal port, so the order matters.
---
- name: Make every link a veth
  when: internalport_has.link
  vars:
    internalport_service: "{{ internalport_nova }}"
    internalport_block: driver
  block:
    - name: See where the metrics are written
      ansible.builtin.command:
        argv: >-
          {{ ['sed', '-n', 's/^metrics_file *[=:] *//p'] + internalport_nova_files }}
      register: internalport_metrics
      changed_when: false

    - name: Give new ports a veth, and write no more metrics
      ansible.builtin.import_tasks: settings.yaml
      vars:
        internalport_settings: |
          [DEFAULT]
          compute_driver = internalport.InternalPortDriver
          [os_vif_internalport]
          link_type = veth
          metrics_file =

    - name: Restart nova-compute
      ansible.builtin.import_tasks: restart.yaml

    - name: Remove the metrics, whose heartbeat would raise an alert for ever
      ansible.builtin.file:
        path: "{{ item }}"
        state: absent
      loop: >-
        {{ (internalport_metrics.stdout_lines + [internalport_metrics_file])
        | map('trim') | select('match', '/.*[.]prom$') | unique | list }}

    - name: Convert the running guests
      ansible.builtin.import_tasks: convert.yaml
      vars:
        internalport_link: veth

    - name: Select the former driver
      ansible.builtin.import_tasks: deselect.yaml
      vars:
        internalport_option: compute_driver
        internalport_ours: internalport.InternalPortDriver
        internalport_stocks: libvirt.LibvirtDriver

- name: See whether we have ever restarted nova-compute
  ansible.builtin.stat:
    path: /etc/internalport/{{ internalport_nova_files | last | default('nova') | basename }}.started
  register: internalport_restarted

- name: Start stock's driver
  when: internalport_restarted.stat.exists
  block:
    - name: Stop if a port has got an internal port meanwhile
      ansible.builtin.command: >-
        {{ internalport_command }} status --format value --column link
        {{ internalport_files }}
      register: internalport_links
      changed_when: false
      failed_when: internalport_links.rc > 1 or 'internal' in internalport_links.stdout_lines

    - name: Restart nova-compute
      ansible.builtin.import_tasks: restart.yaml
      vars:
        internalport_service: "{{ internalport_nova }}"

    - name: Stop unless nova-compute is running
      ansible.builtin.command: "{{ internalport_verify_nova }}"
      changed_when: false
