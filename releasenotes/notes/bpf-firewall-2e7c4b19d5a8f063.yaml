---
features:
  - |
    ``[securitygroup] firewall_driver = bpf_hybrid`` filters hybrid ports with
    a BPF program, and needs no ``br_netfilter``. It takes an agent restart,
    and keeps guests' connections. The manual's page on it says what it needs,
    where it differs from stock, how to go back, and what has been run.
