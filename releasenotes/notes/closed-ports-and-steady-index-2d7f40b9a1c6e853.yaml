---
security:
  - |
    Under ``iptables_hybrid_indexed``, a hybrid port passes no IP packet until
    the agent has loaded its rules, from the moment that the driver loads. No
    guest reaches the hypervisor through its ``qbr`` bridge.
upgrade:
  - |
    Restart Neutron's agent to get the new ``iptables_hybrid_indexed``. It
    replaces its old chains once, and cuts no guest off. A port that the agent
    has skipped, which used to be open, is now closed until the port is next
    updated. Before you move to a firewall driver that does not use iptables, go
    back to ``iptables_hybrid``, which removes the guard.
fixes:
  - |
    A tenant's addresses no longer make the indexed firewall flat, put the other
    ports in one long chain, or have all of its chains written anew.
  - |
    The indexed firewall keeps its index when a load fails as stock's would, or
    because another program edits ``FORWARD``. If iptables does refuse an index,
    only that table goes flat.
  - |
    The proof of the index no longer shares code with the index itself.
