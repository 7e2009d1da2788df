---
features:
  - |
    ``internalport-bench run`` and ``validate`` take Shaker's scenario files,
    with SLAs and a matrix, and ``[internalport] scenario_files`` runs them
    through Tempest. ``--guests qemu`` measures with real VMs.
  - |
    ``internalport-bench report``, ``compare`` and ``export`` draw a result,
    find regressions between two, and send one to OpenSearch. ``import`` reads
    Rally's reports, for which ``rally-jobs`` has tasks, and ``internalport
    settings`` lists what a result should record of a host.
upgrade:
  - |
    ``result.json`` is written in format version 2. Files of version 1 open
    unchanged.
  - |
    Tempest's live migration test needs credentials with the role ``service``.
security:
  - |
    ``internalport repair`` leaves a running guest cut off while iptables shows
    no chain of Neutron's, as it would otherwise be unfiltered.
