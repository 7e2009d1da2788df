# SPDX-License-Identifier: Apache-2.0
---
- tenant:
    name: today
    source:
      git:
        config-projects: [config]
        untrusted-projects: [upstream, ours]

# The release that our jobs name has left maintenance.
- tenant:
    name: later
    source:
      git:
        config-projects: [config]
        untrusted-projects:
          - upstream: {exclude-branches: [stable/.*]}
          - ours

- tenant:
    name: orphaned
    source:
      git:
        config-projects: [config]
        untrusted-projects: [ours]
