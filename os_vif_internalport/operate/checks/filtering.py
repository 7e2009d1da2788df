# SPDX-License-Identifier: Apache-2.0
"""Do security groups hold?"""

from os_vif_internalport import exception
from os_vif_internalport import firewall
from os_vif_internalport.contract import verdict
from os_vif_internalport.contract import view
from os_vif_internalport.operate import status
from os_vif_internalport.operate.checks import facts


def firewall_is_hybrid(seen: facts.Facts) -> facts.Finding:
    if seen.agent and not seen.agent.may_be_hybrid:
        return facts.failed(
            "the agent's firewall_driver is "
            f'{seen.agent.firewall_driver or "not set"}, so ports are not '
            'hybrid, and this package has nothing to do. It needs '
            '[securitygroup] firewall_driver = iptables_hybrid'
        )
    if _firewall(seen).layout is not verdict.Layout.MISSING:
        return facts.ok("Neutron's hybrid firewall is in place")
    if seen.status.ports:
        return facts.failed(
            "iptables has no chain of Neutron's, so no port has its rules. "
            "Restart Neutron's agent"
        )
    return facts.ok('it can be seen, and has no port yet')


def driver_is_in_force(seen: facts.Facts) -> facts.Finding:
    configured = seen.agent.our_driver if seen.agent else None
    return _as_finding(_firewall(seen).review_driver(configured))


def bridges_are_filtered(seen: facts.Facts) -> facts.Finding:
    return _as_finding(_firewall(seen).review_bridges())


def no_port_is_open(seen: facts.Facts) -> facts.Finding:
    _firewall(seen)
    ports = seen.status.ports
    for fault, result, verb in (
        (status.Fault.UNFILTERED, facts.Result.FAILED, 'are'),
        (status.Fault.UNKNOWN, facts.Result.UNKNOWN, 'may be'),
    ):
        found = [
            f'{port.now.port.port_id}: {problem.detail}'
            for port in ports
            for problem in port.problems
            if problem.fault is fault
        ]
        if found:
            return facts.Finding(
                result,
                f'{len(found)} of {len(ports)} ports {verb} open, such as '
                + found[0],
            )
    try:
        flaws = seen.host.firewall.flaws()
    except exception.HostError as error:
        return facts.warning(
            f'each port has its firewall, but no packet was tried: {error}'
        )
    if flaws:
        port_id, flaw = min(flaws.items())
        return facts.failed(
            f'{len(flaws)} port(s) defy their rules, such as {port_id}: '
            f"{flaw}. Restart Neutron's agent"
        )
    # As under stock's iptables. It is no reason to stop a switch.
    subports = seen.status.subports
    if doubtful := [each for each in subports if each.may_be_open]:
        first = doubtful[0]
        return facts.warning(
            f"{len(doubtful)} of {len(subports)} trunks' subports may be "
            f'open, such as {first.now.wired.port_id}: {first.problems[0]}'
        )
    return facts.ok(
        'each port drops what it should, both ways and in both IP versions'
    )


def logs_can_be_served(seen: facts.Facts) -> facts.Finding:
    if not seen.agent:
        return facts.ok(f'it is not looked at, as {facts.NO_AGENT_CONF}')
    ours = {
        driver.log_extension: driver.name
        for driver in firewall.DRIVERS.values()
        if driver.log_extension
    }
    if 'log' in seen.agent.extensions and seen.agent.may_be_hybrid:
        choices = (f'{name}, with {driver}' for name, driver in ours.items())
        return facts.warning(
            "Neutron's extension log serves only its native firewall, and "
            'logs nothing here. In [agent] extensions, replace it with '
            + ' or '.join(choices)
        )
    for name in ours.keys() & seen.agent.extensions:
        if seen.agent.our_driver != ours[name]:
            return facts.warning(
                f'the extension {name} logs nothing, as it needs '
                f'firewall_driver = {ours[name]}'
            )
        return facts.ok(f'the agent is set to serve logs, with {name}')
    return facts.ok('the agent is not set to log packets')


def _as_finding(review: verdict.Review) -> facts.Finding:
    return (facts.ok if review.is_ok else facts.failed)(review.detail)


def _firewall(seen: facts.Facts) -> view.View:
    if reason := seen.status.firewall.blind_because:
        raise facts.Unseen(reason)
    return seen.status.firewall
