# SPDX-License-Identifier: Apache-2.0
"""Are the ports wired well, and can they have internal ports?"""

import collections

from os_vif_internalport.host import isolation
from os_vif_internalport.operate import status
from os_vif_internalport.operate.checks import facts
from os_vif_internalport.wiring import identity
from os_vif_internalport.wiring import suitability


def ports_are_healthy(seen: facts.Facts) -> facts.Finding:
    ports = seen.status.ports
    faults = set(status.Fault) - {status.Fault.UNKNOWN}
    if broken := sum(port.has(*faults) for port in ports):
        return facts.failed(
            f'{broken} of {len(ports)} have a problem. "internalport status" '
            'says how to mend each'
        )
    kinds = collections.Counter(port.now.kind for port in ports)
    return facts.ok(', '.join(f'{kinds[k]} {k}' for k in identity.Kind))


def host_is_isolated(seen: facts.Facts) -> facts.Finding:
    if not _has_internal_ports(seen):
        return facts.ok('no port is internal, and the first one isolates it')
    if not isolation.is_loaded():
        return facts.failed(
            "after a reload of Open vSwitch's module, the host would answer "
            "on tenants' networks. Start nova-compute with our driver"
        )
    return facts.ok('the host says nothing on a loose qvb device')


def no_manager_claims_devices(seen: facts.Facts) -> facts.Finding:
    if reason := suitability.of_network_managers():
        return facts.warning(f'ports keep a veth, as {reason.text}')
    return facts.ok('none that shows here would claim our devices')


def agent_suits_internal_ports(seen: facts.Facts) -> facts.Finding:
    bridge = seen.integration_bridge.name
    if seen.privsep_failure:
        raise facts.Unseen('it needs privsep')
    if reason := suitability.of_extensions(seen.host, bridge):
        return facts.warning(f'ports keep a veth, as {reason.text}')
    return facts.ok('none that shows needs veths')


def switch_suits_internal_ports(seen: facts.Facts) -> facts.Finding:
    if seen.ovsdb_failure:
        raise facts.Unseen('it needs ovsdb')
    if reason := suitability.of_switch(seen.host):
        return facts.warning(f'ports keep a veth, as {reason.text}')
    return facts.ok('Open vSwitch offloads nothing to hardware')


def limits_hold(seen: facts.Facts) -> facts.Finding:
    ports = seen.status.ports
    if wrong := sum(port.has(status.Fault.WRONG_DIRECTION) for port in ports):
        return facts.failed(
            f'the limits of {wrong} internal port(s) act the wrong way round. '
            '"internalport status" names them'
        )
    if seen.agent and seen.agent.has_qos and seen.agent.limits_with_meters:
        return facts.warning(
            'meters miss senders on the same host, and allowed address pairs. '
            'Unless you need them, remove [OVS] qos_meter_bandwidth'
        )
    return facts.ok('no limit acts the wrong way round')


def _has_internal_ports(seen: facts.Facts) -> bool:
    kinds = (port.now.kind for port in seen.status.ports)
    return identity.Kind.INTERNAL in kinds
