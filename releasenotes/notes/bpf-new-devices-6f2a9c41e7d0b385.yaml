---
security:
  - |
    With ``bpf_hybrid``, a port that was plugged anew passed frames with a VLAN
    tag until the agent bound it, as it does on a stock host. For that moment
    its guest could reach other tenants' VLANs. The guard now drops them.
fixes:
  - |
    With ``bpf_hybrid``, a conversion to veth that was killed could leave its
    port closed, and neither ``convert`` nor ``repair`` could finish it. Both
    now do.
