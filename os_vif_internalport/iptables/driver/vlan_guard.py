# SPDX-License-Identifier: Apache-2.0
"""Drops tagged frames at a port that the agent has not taken up.

Stock os-vif leaves a new port a trunk of every tenant's VLAN until the agent
binds it, and iptables never sees a tagged frame. In the words of nft::

    table bridge internalport_vlans {
        flags owner
        chain forward {
            ether type != { 8021q, 8021ad } accept
            iifname "qvb*" iifgroup != { TAKEN, FILTERED } drop
            oifname "qvb*" oifgroup != { TAKEN, FILTERED } drop
        }
    }

A port that is plugged anew has a new device, which is in no group unless our
plugin made it for a trunk's parent. The table ends with the agent's privsep
daemon, so under a later driver it never stops a trunk's subports.
"""

from __future__ import annotations

import errno
import socket
import struct

from os_vif_internalport import names
from os_vif_internalport.kernel import device_groups
from os_vif_internalport.kernel import links
from os_vif_internalport.kernel import netlink
from os_vif_internalport.kernel import nftables
from os_vif_internalport.neutron import privsep

_TABLE = nftables.Table(nftables.BRIDGE, 'internalport_vlans')
_TAKEN = struct.pack('=I', device_groups.TAKEN_UP)
_IS_UNTAGGED = nftables.is_tagged(is_negated=True)
_FILTERED = struct.pack('=I', device_groups.FILTERED)

#: The socket that owns the table, once there is one.
owners: list[socket.socket] = []


@privsep.entrypoint
def load() -> None:
    while owners:
        owners.pop().close()
    drops = (
        _TABLE.add_rule(
            'forward',
            nftables.DROP,
            nftables.meta_is(name, b'qvb'),
            nftables.meta_is(group, _TAKEN, is_negated=True),
            nftables.meta_is(group, _FILTERED, is_negated=True),
        )
        for name, group in (
            (nftables.IIFNAME, nftables.IIFGROUP),
            (nftables.OIFNAME, nftables.OIFGROUP),
        )
    )
    changes = nftables.transaction(
        _TABLE.add(nftables.OWNED),
        _TABLE.add_chain('forward', nftables.FORWARD, 0),
        _TABLE.add_rule('forward', nftables.ACCEPT, _IS_UNTAGGED),
        *drops,
    )
    owners.append(netlink.connect(netlink.NETFILTER))
    netlink.exchange(owners[0], changes)


@privsep.entrypoint
def take_up(port_ids: list[str]) -> None:
    """Let tagged frames pass at these ports, as a trunk's parent needs."""
    for port_id in port_ids:
        with netlink.unless(errno.ENODEV):
            qvb = links.get(f'qvb{names.short_id(port_id)}')
            # The BPF firewall closes a port of its own that leaves its groups,
            # and holds each until "internalport leave".
            is_bpfs = qvb.group in device_groups.OF_BPF
            links.set_group(
                qvb.index,
                device_groups.FILTERED if is_bpfs else device_groups.TAKEN_UP,
            )
