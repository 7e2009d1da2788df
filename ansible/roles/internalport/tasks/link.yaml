# SPDX-License-Identifier: Apache-2.0
---
- name: Make the host fail closed
  ansible.builtin.import_tasks: silence.yaml

- name: Limit bandwidth with meters
  ansible.builtin.import_tasks: settings.yaml
  vars:
    internalport_service: "{{ internalport_agent }}"
    internalport_block: meters
    internalport_settings: |
      [OVS]
      qos_meter_bandwidth = true

- name: Restart the agent
  ansible.builtin.import_tasks: restart.yaml
  vars:
    internalport_service: "{{ internalport_agent }}"

# Once it uses meters, the agent no longer clears what it set before.
- name: Clear the limits that meters replace
  ansible.builtin.shell:
    cmd: |
      set -eo pipefail
      ovs-vsctl --bare --columns=name find Interface 'ingress_policing_rate>0' |
          sed -n '/^qv[bo]/p' | while read -r name; do
              ovs-vsctl set Interface "$name" ingress_policing_rate=0
              echo "$name"
          done
    executable: /bin/bash
  register: internalport_cleared
  changed_when: internalport_cleared.stdout != ''

- name: Isolate new ports
  ansible.builtin.import_tasks: settings.yaml
  vars:
    internalport_service: "{{ internalport_nova }}"
    internalport_block: isolation
    internalport_settings: |
      [os_vif_ovs]
      isolate_vif = true

- name: Stop unless the host can switch
  ansible.builtin.import_tasks: check.yaml
  vars:
    internalport_check: ""

- name: Select our driver
  ansible.builtin.import_tasks: settings.yaml
  vars:
    internalport_service: "{{ internalport_nova }}"
    internalport_block: driver
    internalport_settings: |
      [DEFAULT]
      compute_driver = internalport.InternalPortDriver
      [os_vif_internalport]
      link_type = internal
      metrics_file = {{ internalport_metrics_file }}

- name: Restart nova-compute
  ansible.builtin.import_tasks: restart.yaml
  vars:
    internalport_service: "{{ internalport_nova }}"

- name: Wait for our driver
  ansible.builtin.import_tasks: check.yaml
  vars:
    internalport_check: --switched

- name: Convert the running guests
  ansible.builtin.import_tasks: convert.yaml
  vars:
    internalport_link: internal

- name: Stop unless the host is healthy
  ansible.builtin.import_tasks: check.yaml
  vars:
    internalport_check: --switched
