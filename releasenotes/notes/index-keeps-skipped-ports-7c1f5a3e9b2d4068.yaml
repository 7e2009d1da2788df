---
fixes:
  - |
    Under ``iptables_hybrid_indexed``, a port that a restarted agent leaves
    out, such as one that is migrating away, keeps its rules and connections.
    It used to be cut off until its next update.
  - |
    With that driver on Neutron 22 to 26, ports keep their conntrack zones, and
    so their connections, through a restart of the agent.
