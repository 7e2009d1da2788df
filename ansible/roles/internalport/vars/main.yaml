# SPDX-License-Identifier: Apache-2.0
---
internalport_files: >-
  --config-file {{ internalport_nova_files | map('quote') | join(' --config-file ') }}
internalport_nova:
  file: "{{ internalport_nova_files | last }}"
  restart: "{{ internalport_restart_nova }}"
internalport_agent:
  file: "{{ internalport_agent_conf }}"
  restart: "{{ internalport_restart_agent }}"
