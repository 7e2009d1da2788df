# SPDX-License-Identifier: Apache-2.0
"""Security groups as flows, written by Neutron's own native driver."""

from collections.abc import Sequence

from neutron.agent.common import ovs_lib
from neutron.conf.plugins.ml2.drivers import ovs_conf
from neutron.plugins.ml2.drivers.openvswitch.agent.openflow import br_cookie
from oslo_config import cfg

from os_vif_internalport.bench.lab.network import binding
from os_vif_internalport.bench.lab.network import bulk_ports
from os_vif_internalport.bench.lab.network import firewall
from os_vif_internalport.bench.lab.network import switch as switch_


class _Bridge(
    br_cookie.OVSBridgeCookieMixin,  # type: ignore[misc]
    ovs_lib.OVSBridge,  # type: ignore[misc]
):
    pass


def secure(
    switch: switch_.Switch,
    ports: Sequence[firewall.Port],
    agent: firewall.Agent,
) -> None:
    """Filter ports for good, on top of the agent's flows."""
    _describe(switch, ports)
    firewall.configure()
    ovs_conf.register_ovs_agent_opts()
    for group, name, value in (
        ('OVS', 'ovsdb_connection', switch.connection),
        ('OVS', 'bridge_mappings', [f'{binding.PHYSICAL_NETWORK}:br-prv']),
        ('AGENT', 'explicitly_egress_direct', agent.is_egress_direct),
    ):
        cfg.CONF.set_override(name, value, group=group)
    driver = firewall.new_driver(firewall.NATIVE, _Bridge('br-int'))
    groups: dict[tuple[firewall.Rule, ...], str] = {}
    with driver.defer_apply():
        if agent.trusted:
            driver.process_trusted_ports(agent.trusted)
        for port in ports:
            device, rules = firewall.as_device(port), tuple(port.rules)
            if rules not in groups:
                groups[rules] = port.port_id
                driver.update_security_group_rules(
                    groups[rules], device['security_group_rules']
                )
            device['security_groups'] = [groups[rules]]
            driver.prepare_port_filter(device)


def _describe(switch: switch_.Switch, ports: Sequence[firewall.Port]) -> None:
    """Do as os-vif and the agent do. Here a neighbour needs a device too."""
    present = binding.devices(switch)
    bulk_ports.add_taps(
        switch, [p.port_id for p in ports if p.port_id[:11] not in present]
    )
    binding.write(
        switch,
        (
            binding.Binding(p.port_id, p.mac, p.vlan, p.network_type)
            for p in ports
        ),
    )
