# SPDX-License-Identifier: Apache-2.0
---
- name: See whether the package is installed
  ansible.builtin.command: "{{ internalport_command }} --version"
  register: internalport_installed
  check_mode: false
  changed_when: false
  failed_when: >-
    internalport_installed.rc != 0
    and "No module named 'os_vif_internalport'"
    not in internalport_installed.stderr

- name: Look for the files that differ between distributions
  ansible.builtin.shell: |
    for name in /etc/nova/nova.conf /etc/nova/nova-compute.conf \
        /usr/lib/systemd/system/openstack-nova-compute.service \
        /etc/neutron/conf.d/common/*.conf \
        /etc/neutron/conf.d/neutron-openvswitch-agent/*.conf; do
        [ ! -e "$name" ] || echo "$name"
    done
  register: internalport_found
  check_mode: false
  changed_when: false

- name: See which of our drivers are selected, by an earlier run or by hand
  ansible.builtin.command:
    argv: >-
      {{ ['grep', '-shE',
      '^(compute_driver *[=:] *internalport[.]|firewall_driver *[=:] *('
      ~ internalport_our_firewalls ~ '))']
      + internalport_agent_files + internalport_nova_files }}
  register: internalport_selected
  check_mode: false
  changed_when: false
  failed_when: false
