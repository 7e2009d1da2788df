# SPDX-License-Identifier: Apache-2.0
---
- name: See whether the host's Python and OpenStack are supported
  vars:
    internalport_script: |
      import sys
      if sys.version_info < (3, 9):
          sys.exit("Python " + sys.version.split()[0] + " is older than 3.9")
      from importlib import metadata
      for name, oldest in (each.split("=") for each in sys.argv[1:]):
          found = [each.version for each in metadata.distributions(name=name)]
          if not found:
              sys.exit(sys.executable + " has no " + name)
          if int(found[0].split(".")[0]) < int(oldest):
              sys.exit(name + " " + found[0] + " is older than OpenStack 2023.1")
  ansible.builtin.command: >-
    {{ internalport_python }} -c {{ internalport_script | quote }}
    {{ internalport_parts | map('extract', internalport_oldest) | join(' ') }}
  register: internalport_release
  check_mode: false
  changed_when: false
  failed_when: internalport_release.rc != 0 and not ansible_check_mode
