# SPDX-License-Identifier: Apache-2.0
"""What os-vif and Neutron's agents write about a port in OVSDB."""

from collections.abc import Iterable
import dataclasses

from os_vif_internalport.bench.lab.network import agent_flows
from os_vif_internalport.bench.lab.network import switch as switch_

PHYSICAL_NETWORK = 'physnet'


@dataclasses.dataclass(frozen=True)
class Binding:
    port_id: str
    mac: str
    #: Its network's, on br-int.
    vlan: int
    network_type: str


def devices(switch: switch_.Switch) -> dict[str, str]:
    """Return the ports of br-int, by what their names have of a port's id."""
    names = switch.vsctl('list-ports', 'br-int').split()
    return {name[3:]: name for name in names}


def write(switch: switch_.Switch, bindings: Iterable[Binding]) -> None:
    present, commands = devices(switch), []
    is_mapped = agent_flows.TO_VLANS[0] in present.values()
    for each in bindings:
        name = present[each.port_id[:11]]
        physical = f'other_config:physical_network={PHYSICAL_NETWORK} '
        commands += (
            f'-- set Port {name} tag={each.vlan} other_config:tag={each.vlan} '
            f'other_config:network_type={each.network_type} '
            f'other_config:segmentation_id={agent_flows.segment(each.vlan)} '
            f'{physical * (is_mapped and each.network_type == "vlan")}'
            f'-- set Interface {name} external_ids:iface-id={each.port_id} '
            f'external_ids:attached-mac="{each.mac}"'
        ).split()
    switch.vsctl(*commands)
