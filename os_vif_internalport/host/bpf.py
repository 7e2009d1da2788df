# SPDX-License-Identifier: Apache-2.0
"""What shows of the BPF firewall without libbpf, which Nova may lack."""

from __future__ import annotations

from os_vif_internalport import netlink
from os_vif_internalport import nftables
from os_vif_internalport.audit import bpf as audit
from os_vif_internalport.audit import verdict
from os_vif_internalport.bpf import guard
from os_vif_internalport.bpf import hooks
from os_vif_internalport.host import bpf_question
from os_vif_internalport.host import links
from os_vif_internalport.host import privileged

_GUARD = nftables.Table(nftables.BRIDGE, guard.TABLE)
_GET_FILTER = 46


@privileged.entrypoint
def is_leased() -> bool | None:
    """Return None on a host that does not have this firewall."""
    try:
        return _GUARD.has_elements('lease')
    except OSError:
        return None


def read(beneath: verdict.Firewall) -> verdict.Firewall:
    """Return what is beneath it, if it is not there."""
    if (leased := is_leased()) is None:
        return beneath
    found = [
        link for link in links.read_all().values() if link.name[:3] == 'qvb'
    ]
    return audit.Bpf(
        filtered={link.name for link in found if is_filtered(link)},
        exempt={link.name for link in found if link.group in guard.GROUPS},
        is_leased=leased,
        beneath=beneath,
        ask=bpf_question.ask,
    )


def is_filtered(qvb: links.Link) -> bool:
    requests = (
        netlink.Request(
            _GET_FILTER, netlink.ACK, hooks.naming(qvb.index, h, hooks.HANDLE)
        )
        for h in hooks.QVB
    )
    try:
        answers = netlink.ask(netlink.ROUTE, *requests)
    except OSError:
        return False
    return [hooks.NAME in each for each in answers] == [True, True]
