---
features:
  - |
    ``enable_plugin os-vif-internalport`` gives a DevStack on internal ports,
    and a Tempest plugin judges them against veth on the same servers.
