---
features:
  - |
    ``internalport check`` and ``internalport status`` show whether a compute
    host can switch and whether its hybrid ports are healthy.
    ``internalport convert`` changes a running guest's link, in either
    direction, with its security groups in force throughout.
