---
upgrade:
  - |
    ``internalport leave [--force]`` takes the place of ``python -m
    os_vif_internalport.bpf leave``. Change any script that calls that. Like the
    other commands, it reads the agent's files in ``/etc/neutron``, or those
    given with ``--agent-config-file``.
  - |
    On a host with ``bpf_hybrid``, restart the agent after the upgrade. Its
    start moves rules and connections to new maps, and guests keep their
    connections. Until then ``internalport explain`` fails. To go back to the
    last release, first leave BPF with this one.
  - |
    ``internalport status`` and ``check`` now exit 1 while the BPF firewall has
    no agent. Load ``etc/prometheus/alerts.yaml`` again: it has two new alerts.
  - |
    The firewall drivers' modules have moved. If ``firewall_driver`` names a
    class of ours, give ``bpf_hybrid`` or ``iptables_hybrid_indexed`` instead,
    before the agent next restarts.
security:
  - |
    With ``bpf_hybrid``, a port's ``qvb`` that was made anew while the agent or
    its privsep daemon was down passed everything. It is now closed until it has
    its program, and the agent starts a dead daemon again.
  - |
    With ``bpf_hybrid``, one port's rules could fill a map that all share, after
    which no port's change took effect, not even a removal. Each port now has
    limits of its own, and one that is past them is closed alone.
  - |
    The daemon of a killed agent could overwrite the next agent's BPF rules.
  - |
    ``bpf_metrics_file`` was writable by everyone.
fixes:
  - |
    ``bpf_hybrid`` refused policies with many networks beside many ports, closed
    a port whose address pair had a netmask, and forgot members that came before
    their rule. It applies all of these.
  - |
    ``bpf_hybrid`` runs on Neutron 22 and 23, and on Linux 5.15. It needs neither
    libnftables nor the ``conntrack`` program. With ``enable_security_group =
    false`` it passes everything, as stock does.
  - |
    A port that a restarted agent leaves out, such as one with ``migrating_to``,
    keeps its BPF rules and connections, and any update reaches it.
  - |
    ``check``, ``status`` and the metrics report a closed port, refused rules, a
    full table, a filter ahead of ours, a dead agent, and BPF that is still in
    force under another driver.
