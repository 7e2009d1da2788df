---
features:
  - |
    A watcher in nova-compute rewires the ports that Open vSwitch makes anew,
    and writes Prometheus metrics. ``internalport repair`` mends the rest, and
    Ansible playbooks switch a fleet and roll it back.
