---
features:
  - |
    netperf's ``TCP_RR``, ``UDP_RR`` and ``TCP_CRR`` run as real requests and
    responses, in scenarios and as ``fabrics --measures tcp-rr,udp-rr,tcp-crr``.
  - |
    SLAs can name ``stdout`` and ``stderr`` of a shell test, and the
    percentiles ``p50``, ``p90`` and ``p99`` of a round trip.
upgrade:
  - |
    ``TCP_RR`` and ``UDP_RR`` were a ping. They now need a pair, with
    ``python3`` on both guests. In their SLAs, replace ``stats.ping_icmp`` with
    ``stats.round_trip``, and ``ratio.ping_icmp`` with ``ratio.transactions``,
    where higher is better. For a ping, use ``class: flent`` with
    ``method: ping``.
  - |
    An idle ping that loses over 5% fails its run, with exit status 1, in
    ``fabrics`` and Tempest too. To allow more in a scenario, give the test an
    SLA on ``stats.ping_loss``.
  - |
    The Tempest plugin needs ``internalport settings`` on each compute host,
    and fails if that fails.
fixes:
  - |
    An SLA on a pair's ratio uses that pair's own, and not that of all pairs.
  - |
    On the instruction clock, TCP through a full stock host no longer collapses
    to small segments, which overstated the gain in bandwidth tenfold. Do not
    compare such TCP figures with those of earlier results.
