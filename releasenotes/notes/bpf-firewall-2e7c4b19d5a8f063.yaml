---
features:
  - |
    ``[securitygroup] firewall_driver = bpf_hybrid`` filters hybrid ports with
    a BPF program, and needs no ``br_netfilter``. It takes an agent restart,
    and keeps guests' connections. The manual's page on it says what it needs,
    where it differs from stock, how to go back, and what has been run.
  - |
    The playbooks switch to it and back with ``internalport_firewall_driver:
    bpf_hybrid``. A scenario's matrix takes ``firewall: bpf_hybrid``, and
    Neutron's native ``openvswitch``, over a hybrid port or with ``link:
    direct``.
