# SPDX-License-Identifier: Apache-2.0
"""Do security groups hold?"""

from os_vif_internalport.audit import verdict
from os_vif_internalport.host import sysctls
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


def rules_are_indexed(seen: facts.Facts) -> facts.Finding:
    firewall = _firewall(seen)
    if firewall.layout is verdict.Layout.BPF:
        if firewall.lapse:
            return facts.failed(firewall.lapse[1])
        if seen.agent and not seen.agent.is_bpf:
            return facts.failed(
                'the agent still runs bpf_hybrid. Restart it, and run '
                '"internalport leave"'
            )
        return facts.ok("the rules are in the BPF firewall's maps")
    if seen.agent and seen.agent.is_bpf:
        return facts.failed(
            "the BPF firewall is not loaded. Restart Neutron's agent"
        )
    if firewall.flat_because:
        return facts.failed(
            f'the rules are flat, because {firewall.flat_because}. Upgrade '
            'this package, or go back to firewall_driver = iptables_hybrid'
        )
    if firewall.layout is verdict.Layout.INDEXED:
        return facts.ok('the live chains are indexed')
    if firewall.layout is verdict.Layout.MISSING:
        return facts.ok('there are no rules to index')
    if seen.agent and seen.agent.is_ours:
        return facts.failed(
            "the rules are still stock's. Restart Neutron's agent"
        )
    return facts.ok(
        "the rules are stock's, so each port slows every other. "
        'firewall_driver = iptables_hybrid_indexed ends that'
    )


def bridges_are_filtered(seen: facts.Facts) -> facts.Finding:
    if _firewall(seen).layout is verdict.Layout.BPF:
        return facts.ok('the BPF firewall needs none')
    if reason := _firewall(seen).bypassed_because:
        return facts.failed(reason)
    if sysctls.read('ipv6/conf/default/disable_ipv6') == '1':
        return facts.failed(
            "Neutron's agent writes no IPv6 rules while the sysctl "
            'net.ipv6.conf.default.disable_ipv6 is 1. Set it to 0, and '
            'restart the agent'
        )
    return facts.ok('bridged traffic meets the firewall')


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
    return facts.ok(
        'each port drops what it should, both ways and in both IP versions'
    )


def _firewall(seen: facts.Facts) -> verdict.Firewall:
    if reason := seen.status.firewall.blind_because:
        raise facts.Unseen(reason)
    return seen.status.firewall
