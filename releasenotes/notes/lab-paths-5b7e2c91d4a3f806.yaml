---
features:
  - |
    ``internalport-bench fabrics`` has the cases ``bpf-bypass``,
    ``bpf-bypass-over-veth`` and ``floor``, and the paths ``routed-to-vm``,
    ``vlan-to-vm`` and ``vxlan-to-vm``, over IPv4 and IPv6.
    ``tools/quickstart`` now compares stock, BPF, the bypass and Neutron's
    native firewall on three paths. For the index and the links, name them
    with ``--cases`` and ``--neighbours``.
fixes:
  - |
    In the lab's scenarios, Neutron's native firewall had no flows for a
    router's ports. Routed packets skipped its ingress rules, and those for the
    router were flooded. It now has them, and ``explicitly_egress_direct``, so
    its figures differ from those of earlier results.
