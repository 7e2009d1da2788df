---
features:
  - |
    ``internalport rules``, ``connections`` and ``drops`` show a port's rules
    with how much each is used, its connections, and what it has dropped.
    ``connections --delete`` ends connections, and ``drops --follow`` prints
    drops as they happen.
  - |
    Under BPF, ``internalport explain`` names the rule and the group that allow
    a packet, or the nearest miss, and knows ``--established``. ``check`` tries
    each port with packets. That needs root, and is a warning without it.
upgrade:
  - |
    ``python -m os_vif_internalport.bpf show`` is gone. Use ``internalport
    connections`` and ``internalport drops`` for its counts, and ``internalport
    status`` for its exit status on a refused rule.
