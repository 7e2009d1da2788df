# SPDX-License-Identifier: Apache-2.0
---
# What to switch, or to roll back. The firewall alone is the first step.
internalport_parts: [firewall, link]
# Or bpf_hybrid. A host that has one of the two keeps it, unless this is set.
internalport_firewall_driver: >-
  {{ internalport_selected.stdout | regex_findall(internalport_our_firewalls)
  | last | default('iptables_hybrid_indexed') }}
# For bpf_hybrid: none, host or all. A host keeps its own, unless this is set.
internalport_bpf_bypass: ""

# The Python environment of nova-compute and Neutron's agent.
internalport_python: python3
# A path on the host, or a git URL. The project is not on PyPI.
internalport_source: "{{ undef('Set internalport_source to a path or a URL') }}"
# A distribution's Python refuses pip without this, which moves none of its
# packages. RDO's services do not look in /usr/local.
internalport_pip: >-
  env PIP_BREAK_SYSTEM_PACKAGES=1 {{ internalport_python }} -m pip
internalport_install_command: >-
  {{ internalport_pip }} install {{ '--prefix /usr' if internalport_is_rdo }}
  {{ internalport_source | quote }}
internalport_uninstall_command: >-
  {{ internalport_pip }} uninstall --yes os-vif-internalport
# For --check: puts the package alone in the folder that is given next.
internalport_unpack_command: >-
  {{ internalport_pip }} install --no-deps --no-cache-dir
  {{ internalport_source | quote }} --target
internalport_command: >-
  {{ internalport_python }} -m os_vif_internalport.cmd.internalport

# All that nova-compute reads, in its order. We write to the last.
internalport_nova_files: >-
  {{ ['/etc/nova/nova.conf', '/etc/nova/nova-compute.conf']
  | select('in', internalport_found.stdout_lines) | list }}
internalport_agent_conf: /etc/neutron/plugins/ml2/openvswitch_agent.ini
internalport_nova_unit: "{{ 'openstack-' if internalport_is_rdo }}nova-compute"
internalport_restart_nova: systemctl restart {{ internalport_nova_unit }}
internalport_restart_agent: systemctl restart neutron-openvswitch-agent
# Fails unless stock nova-compute has survived its start.
internalport_verify_nova: >-
  sh -c 'sleep 30 && systemctl is-active {{ internalport_nova_unit }}'

internalport_metrics_file: ""
# How often to look, 5 s apart, for a host to become healthy.
internalport_health_tries: 24
