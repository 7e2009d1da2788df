---
features:
  - |
    The bypass costs less, above all for short connections between hosts.
  - |
    The metric ``internalport_bpf_bypass_lapsed_seconds_total`` counts the time
    in which nothing could bypass, as the agent was too slow.
upgrade:
  - |
    From Linux 6.6, ``bpf_bypass = all`` hooks the cards by tcx, so look for its
    programs with ``bpftool net``. The first start removes the old ``clsact``
    qdiscs, at which a card drops packets for a moment. Earlier releases do not
    remove tcx programs: before you go back, run the agent once with ``none``.
