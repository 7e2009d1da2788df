---
features:
  - |
    ``internalport check``, ``status`` and the metrics follow packets through
    the live firewall, and name the rule or chain that leaves a port open.
    ``internalport explain`` does so for one packet. ``status`` takes
    ``--port`` and ``--instance``.
  - |
    A host needs no preparation for internal ports. A port keeps a veth where
    an internal port would be less safe or right, as with a bandwidth limit,
    and ``status`` says why.
security:
  - |
    Under our Nova driver, a hybrid port without rules passes no IP packet, and
    a running guest is reconnected only if it is filtered.
  - |
    The privsep daemon took any device's name, and ran what followed a line
    break in one. It now takes only the names of a hybrid port.
upgrade:
  - |
    Once ``nova-compute`` runs this release, disable and remove
    ``internalport-silence.service`` and ``/etc/internalport/silence.nft``.
    Remove ``[OVS] qos_meter_bandwidth`` if you set it for this package, and
    restart the agent: meters miss senders on the same host. The watcher then
    gives each limited port a veth. ``ansible/switch.yaml`` does all of this.
    ``isolate_vif`` may stay.
  - |
    The watcher converts internal ports back to veths on a host with the Local
    IP extension, Tap-as-a-Service, or a network manager that would claim them.
    Run ``internalport check`` before you restart ``nova-compute`` to see if
    that applies.
  - |
    With ``net.ipv6.conf.default.disable_ipv6=1`` Neutron writes no IPv6 rules,
    and guests were open in IPv6. Their IPv6 is now dropped. Set it to 0, and
    restart the agent.
  - |
    ``check`` and ``status`` exit 1 where they cannot see the firewall, so
    install ``iptables`` beside ``nova-compute``. The check ``isolate_vif`` is
    gone. A port without rules is ``blocked`` behind the guard, and
    ``unfiltered`` only if it is open. ``convert --to internal`` needs
    ``nova-compute`` to be running our driver.
  - |
    A VIF's ``bridge_name`` must be ``qbr`` and the first 11 characters of the
    port's UUID, as Nova makes it.
