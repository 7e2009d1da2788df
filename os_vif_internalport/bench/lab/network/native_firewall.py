# SPDX-License-Identifier: Apache-2.0
"""Security groups as flows, written by Neutron's own native driver."""

from collections.abc import Sequence

from neutron.agent.common import ovs_lib
from neutron.conf.plugins.ml2.drivers import ovs_conf
from neutron.plugins.ml2.drivers.openvswitch.agent.openflow import br_cookie
from oslo_config import cfg

from os_vif_internalport.bench.lab.network import firewall
from os_vif_internalport.bench.lab.network import switch as switch_
from os_vif_internalport.bench.lab.sandbox import programs

_GROUP = 'lab'
# What the agent has around the driver's flows. A tunnel's packets reach those
# tagged, as they do from br-tun.
_AGENT_FLOWS = (
    'table=0,priority=0,actions=resubmit(,60)',
    'table=0,priority=1,in_port=vxlan,'
    'actions=push_vlan:0x8100,set_field:4097->vlan_vid,resubmit(,60)',
    'table=60,priority=1,actions=normal',
    'table=60,priority=2,in_port=vxlan,dl_vlan=1,actions=pop_vlan,normal',
)


class _Bridge(
    br_cookie.OVSBridgeCookieMixin,  # type: ignore[misc]
    ovs_lib.OVSBridge,  # type: ignore[misc]
):
    pass


def secure(switch: switch_.Switch, ports: Sequence[firewall.Port]) -> None:
    """Filter ports for good. All share the rules of the first."""
    _describe(switch, ports)
    switch.replace_flows('br-int', _AGENT_FLOWS)
    firewall.configure()
    ovs_conf.register_ovs_agent_opts()
    cfg.CONF.set_override('ovsdb_connection', switch.connection, group='OVS')
    driver = firewall.new_driver(firewall.NATIVE, _Bridge('br-int'))
    devices = [firewall.as_device(port) for port in ports]
    rules = devices[0]['security_group_rules']
    with driver.defer_apply():
        driver.update_security_group_rules(_GROUP, rules)
        for device in devices:
            driver.prepare_port_filter(device | {'security_groups': [_GROUP]})


def _describe(switch: switch_.Switch, ports: Sequence[firewall.Port]) -> None:
    """Do as os-vif and the agent do. Here a neighbour needs a device too."""
    present = switch.vsctl('list-ports', 'br-int').split()
    missing, commands = [], []
    for port in ports:
        veth, name = (role + port.port_id[:11] for role in ('qvo', 'tap'))
        if veth in present:
            name = veth
        elif name not in present:
            missing.append(f'tuntap add {name} mode tap')
        commands += (
            f'-- --may-exist add-port br-int {name} -- set Port {name} tag=1 '
            'other_config:tag=1 other_config:network_type=vxlan '
            f'-- set Interface {name} external_ids:iface-id={port.port_id} '
            f'external_ids:attached-mac="{port.mac}"'
        ).split()
    programs.ip(*missing)
    switch.vsctl(*commands)
