---
fixes:
  - |
    ``bpf_hybrid`` starts with libbpf 0.5, which is all that Ubuntu 22.04 and
    Kolla's images of it have.
