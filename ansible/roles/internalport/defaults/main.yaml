# SPDX-License-Identifier: Apache-2.0
---
# What to switch. The firewall alone is the first and safest step.
internalport_parts: [firewall, link]

# The Python environment of nova-compute and Neutron's agent.
internalport_python: python3
# A path on the host, or a git URL. The project is not on PyPI.
internalport_source: "{{ undef('Set internalport_source to a path or a URL') }}"
internalport_install_command: >-
  {{ internalport_python }} -m pip install {{ internalport_source | quote }}
internalport_uninstall_command: >-
  {{ internalport_python }} -m pip uninstall --yes os-vif-internalport
internalport_command: >-
  {{ internalport_python }} -m os_vif_internalport.cmd.internalport

# All that nova-compute reads, in its order. We write to the last.
internalport_nova_files: >-
  {{ ['/etc/nova/nova.conf']
  + ['/etc/nova/nova-compute.conf'] * internalport_debian.stat.exists | int }}
internalport_agent_conf: /etc/neutron/plugins/ml2/openvswitch_agent.ini
internalport_restart_nova: systemctl restart nova-compute
internalport_restart_agent: systemctl restart neutron-openvswitch-agent
# Fails unless stock nova-compute has survived its start.
internalport_verify_nova: sh -c 'sleep 30 && systemctl is-active nova-compute'

internalport_metrics_file: ""
# How often to look, 5 s apart, for a host to become healthy.
internalport_health_tries: 24
