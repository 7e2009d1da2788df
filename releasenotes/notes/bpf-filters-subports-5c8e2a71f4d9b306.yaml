---
security:
  - |
    ``bpf_hybrid`` now filters each subport of a trunk by its own security
    groups and addresses. Before, as under ``iptables_hybrid``, a subport was
    open. A VLAN tag that is no subport's now passes only at a port that has no
    port security and is no trunk's parent.
upgrade:
  - |
    **Subports can lose traffic** when the agent is next started with
    ``bpf_hybrid``. That is each subport with port security whose groups do not
    allow what it carries, or whose guest sends from an address or MAC that is
    not the subport's. A subport with no rules gets no packet. Before the
    restart, ``internalport rehearse --firewall bpf_hybrid`` lists a host's
    subports that are open now. Have their tenants add rules or allowed address
    pairs, or turn port security off. An open connection that the rules allow
    goes on with its client's next packet.
  - |
    ``internalport status`` and the metrics now have trunks' subports, with the
    link ``subport``. Under iptables, one with port security is ``unfiltered``,
    so ``status`` exits 1 and the alert ``InternalPortUnfiltered`` fires.
    ``check`` only warns. To keep such a host quiet, silence that alert for
    ``link="subport"``.
