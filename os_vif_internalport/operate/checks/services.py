# SPDX-License-Identifier: Apache-2.0
"""Do the programs that we depend on run?"""

import platform

from os_vif_internalport.host import presence
from os_vif_internalport.host import switch
from os_vif_internalport.kernel import locks
from os_vif_internalport.operate import service
from os_vif_internalport.operate.checks import facts


def helper_starts(seen: facts.Facts) -> facts.Finding:
    if seen.privsep_failure:
        return facts.failed(seen.privsep_failure)
    return facts.ok('the privileged helper starts')


def locks_work(seen: facts.Facts) -> facts.Finding:
    if seen.privsep_failure:
        raise facts.Unseen('it needs privsep')
    locks.probe()
    return facts.ok('a port can be locked')


def switch_answers(seen: facts.Facts) -> facts.Finding:
    if seen.ovsdb_failure:
        return facts.failed(seen.ovsdb_failure)
    return facts.ok(
        f'Open vSwitch {seen.switch.version or "of an unknown version"} '
        f'answers at {seen.host.ovsdb_connection}'
    )


def datapath_works(seen: facts.Facts) -> facts.Finding:
    bridge = seen.integration_bridge
    if not bridge.has_datapath:
        return facts.failed(
            f'{bridge.name} has no working {bridge.datapath_type} datapath. '
            'Load the openvswitch module, and restart Open vSwitch'
        )
    if bridge.datapath_type != 'system':
        return facts.ok(
            f'{bridge.name} is in userspace, where an internal port works but '
            'is a tap, and gains nothing'
        )
    return facts.ok(f'{bridge.name} is in Linux {platform.release()}')


def agent_is_connected(seen: facts.Facts) -> facts.Finding:
    bridge = seen.integration_bridge
    if not switch.is_controlled(seen.host.ovsdb, bridge):
        return facts.failed(
            f'nothing controls {bridge.name}. Start neutron-openvswitch-agent'
        )
    return facts.ok(f'it is connected to {bridge.name}')


def our_driver_runs(seen: facts.Facts) -> facts.Finding:
    if seen.privsep_failure:
        raise facts.Unseen('it needs privsep')
    if not presence.is_present(presence.DRIVER):
        return facts.failed(
            'nova-compute is down, or runs the stock driver. Set '
            f'compute_driver = {service.DRIVER}, and restart it'
        )
    return facts.ok('nova-compute runs ours')
