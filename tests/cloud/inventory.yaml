# SPDX-License-Identifier: Apache-2.0
---
compute:
  hosts:
    compute1:
    compute2:
  vars:
    ansible_python_interpreter: /usr/bin/python3
    ansible_pipelining: true
    ansible_become: false
    internalport_python: python
    internalport_install_command: cloud-package install
    internalport_uninstall_command: cloud-package uninstall
    internalport_unpack_command: cloud-package unpack
    internalport_restart_nova: cloud-service restart nova-compute
    internalport_restart_agent: cloud-service restart neutron-openvswitch-agent
    internalport_verify_nova: cloud-service start nova-compute
    internalport_metrics_file: /var/lib/nova/internalport.prom
    internalport_health_tries: 2
