---
features:
  - |
    ``firewall_driver = iptables_hybrid_indexed`` gives Neutron's verdicts
    without the walk through every other port's rules.
