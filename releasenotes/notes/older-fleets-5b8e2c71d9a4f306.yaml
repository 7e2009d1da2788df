---
features:
  - |
    A compute host needs only Python 3.9 and OpenStack 2023.1, and installing
    the package there moves no library. The extras need Python 3.11.
  - |
    ``internalport advise`` says what each part is worth on a host, and what
    stands in the way. With ``--check``, the playbooks print that for a fleet.
  - |
    The commands work from the files and the root helper of Neutron's agent,
    on a host or in a container without Nova. ``internalport metrics`` writes
    the metrics there, and ``internalport rehearse`` tries a new Neutron.
  - |
    ``convert`` and ``repair`` write to syslog. JSON and the metrics name the
    host and the package's version.
upgrade:
  - |
    ``rollback.yaml`` now rolls back only the parts in ``internalport_parts``.
    If your inventory sets that to ``[firewall]`` for hosts that also have our
    Nova driver, give both parts to remove the package.
  - |
    The first run of the new ``switch.yaml`` restarts each service once.
fixes:
  - |
    A disabled port is converted, and no longer stops a roll-back. The port of
    an instance that was deleted while ``nova-compute`` was down is called
    ``orphaned``, and ``repair --remove-orphans`` and the playbooks remove it.
  - |
    Unless the agent has the QoS extension, a conversion no longer makes it
    report the port ``DOWN``.
  - |
    ``internalport check`` no longer fails an agent that has only just started.
