---
fixes:
  - |
    Tempest's IPv6 scenario no longer takes a subnet that the public network
    has. With DevStack's defaults it did, and failed.
