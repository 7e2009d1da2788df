# SPDX-License-Identifier: Apache-2.0
#
# Removes what a host was once prepared with by hand or by this role. Meters
# limit less than tc does, and the unit has nothing left to do.
---
- name: Stop limiting bandwidth with meters
  ansible.builtin.import_tasks: settings.yaml
  vars:
    internalport_service: "{{ internalport_agent }}"
    internalport_block: meters
    internalport_settings: ""

- name: Restart the agent
  ansible.builtin.import_tasks: restart.yaml
  vars:
    internalport_service: "{{ internalport_agent }}"

- name: Remove the unit that isolated the host
  ansible.builtin.file:
    path: "{{ item }}"
    state: absent
  loop:
    - /etc/internalport/silence.nft
    - /etc/systemd/system/internalport-silence.service
    - /etc/systemd/system/sysinit.target.wants/internalport-silence.service
    - /etc/systemd/system/nftables.service.wants/internalport-silence.service
