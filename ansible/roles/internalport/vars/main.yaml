# SPDX-License-Identifier: Apache-2.0
---
internalport_is_rdo: >-
  {{ '/usr/lib/systemd/system/openstack-nova-compute.service'
  in internalport_found.stdout_lines }}
# RDO's agent reads these after its own file.
internalport_agent_files: >-
  {{ [internalport_agent_conf]
  + internalport_found.stdout_lines | select('search', '/conf.d/') | list }}
internalport_files: >-
  {{ (internalport_nova_files | map('quote') | map('regex_replace', '^', '--config-file=') | list
  + internalport_agent_files | map('quote') | map('regex_replace', '^', '--agent-config-file=') | list)
  | join(' ') }}
internalport_nova:
  files: "{{ internalport_nova_files }}"
  restart: "{{ internalport_restart_nova }}"
internalport_agent:
  files: "{{ internalport_agent_files }}"
  restart: "{{ internalport_restart_agent }}"
internalport_our_firewalls: iptables_hybrid_indexed|bpf_hybrid
internalport_had_bpf: >-
  {{ (internalport_selected.stdout | regex_findall(internalport_our_firewalls))[-1:]
  == ['bpf_hybrid'] }}
internalport_has:
  firewall: "{{ 'firewall_driver' in internalport_selected.stdout }}"
  link: "{{ 'compute_driver' in internalport_selected.stdout }}"
# Those of OpenStack 2023.1.
internalport_oldest:
  firewall: neutron=22
  link: nova=27
