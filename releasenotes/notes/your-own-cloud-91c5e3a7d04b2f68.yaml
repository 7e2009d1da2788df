---
features:
  - |
    ``internalport-bench run --os-cloud`` measures any cloud as an ordinary
    tenant, and ``cleanup`` removes what a killed run left. ``run --ssh A B``
    measures between two machines. The extra ``cloud`` installs these without
    Neutron.
