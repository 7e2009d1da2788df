# SPDX-License-Identifier: Apache-2.0
"""Would the host work without this package?"""

from os_vif_internalport.contract import verdict
from os_vif_internalport.operate import service
from os_vif_internalport.operate.checks import facts
from os_vif_internalport.wiring import identity


def links_are_veths(seen: facts.Facts) -> facts.Finding:
    ours = [
        port.now.port.port_id
        for port in seen.status.ports
        if identity.Kind.INTERNAL in port.now.rows or port.now.has_scaffold
    ]
    if ours:
        return facts.failed(
            f'{len(ours)} port(s), such as {ours[0]}, are not plain veths. '
            'Set [os_vif_internalport] link_type = veth, restart '
            'nova-compute, and run "internalport convert --to veth"'
        )
    return facts.ok('every hybrid port is a plain veth')


def nova_is_stock(seen: facts.Facts) -> facts.Finding:
    if seen.service.compute_driver == service.DRIVER:
        return facts.failed(
            'nova-compute would not start without the package. Once every '
            'link is a veth, set compute_driver = libvirt.LibvirtDriver, and '
            'restart it'
        )
    return facts.ok('it is not ours')


def firewall_is_stock(seen: facts.Facts) -> facts.Finding:
    if reason := seen.status.firewall.stays_because:
        return facts.failed(reason)
    if seen.agent:
        is_ours = bool(seen.agent.our_driver)
    else:
        layout = seen.status.firewall.layout
        if layout in (verdict.Layout.UNKNOWN, verdict.Layout.MISSING):
            raise facts.Unseen(facts.NO_AGENT_CONF)
        is_ours = layout is not verdict.Layout.STOCK
    if is_ours:
        return facts.failed(
            "Neutron's agent would not start without the package. Set "
            'firewall_driver = iptables_hybrid, and restart it'
        )
    return facts.ok('it is not ours')
