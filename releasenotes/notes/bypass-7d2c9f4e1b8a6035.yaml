---
features:
  - |
    With ``[securitygroup] bpf_bypass = host`` or ``all``, established TCP and
    UDP connections under ``bpf_hybrid`` skip Open vSwitch, and any router on the
    host. Security groups still judge every packet. It steps aside wherever a
    limit, a mirror or the like has to see each one. The default is ``none``.
  - |
    ``internalport status`` and ``internalport connections`` have the new last
    column ``bypass``.
