---
upgrade:
  - |
    A port's lock is of a new kind, which earlier releases do not see. After the
    upgrade, restart ``nova-compute`` before you run ``internalport convert`` or
    ``internalport repair``, and upgrade every container of a host that has the
    command. Until that restart, ``internalport check --switched`` says that our
    driver is not running.
  - |
    The locks need the kernel module ``nfnetlink_log``, which loads by itself,
    and use the NFLOG groups from 32768 up. ``internalport check`` tries one.
security:
  - |
    A local user without ``CAP_NET_ADMIN`` can no longer hold a port's lock and
    stall its plug, nor make the commands believe that our Nova driver runs.
fixes:
  - |
    On a busy host, Neutron's agent can skip a new port with "has no valid
    ofport", and the guest's boot then fails. Under our Nova driver the agent is
    now shown the port again within seconds.
  - |
    A conversion or a repair no longer waits for Neutron's agent for longer than
    a plug or an unplug waits for the port's lock. That wait is now at least
    120 s, whatever ``ovs_vsctl_timeout`` says.
