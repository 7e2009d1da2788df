# SPDX-License-Identifier: Apache-2.0
"""Netlink and sysctls. These functions run in the privsep daemon.

Reads are here too, though they need no privilege: pyroute2 is built on
asyncio, and the daemon keeps that apart from nova-compute's eventlet.
"""

from collections.abc import Iterator
import contextlib
import errno
import os
import socket
from typing import Any

from oslo_privsep import capabilities
from oslo_privsep import priv_context
import pyroute2
from pyroute2.netlink.rtnl import ifinfmsg

from os_vif_internalport.host import sysctls

context = priv_context.PrivContext(
    'os_vif_internalport',
    cfg_section='os_vif_internalport_privileged',
    pypath=f'{__name__}.context',
    capabilities=[capabilities.CAP_NET_ADMIN],
)

# The guest's bridge forwards everything at once and remembers nothing: a
# learnt address would black-hole traffic after a live migration.
_BRIDGE_SETTINGS = {
    'IFLA_BR_AGEING_TIME': 0,
    'IFLA_BR_STP_STATE': 0,
    'IFLA_BR_MCAST_SNOOPING': 0,
}


@context.entrypoint
def read(names: list[str]) -> list[dict[str, Any]]:
    """Describe those of the devices that exist, as ``links.Link`` has it."""
    found = []
    with _netlink() as ip:
        for name in names:
            try:
                found.append(_describe(_get(ip, name)))
            except pyroute2.NetlinkError as error:
                if error.code != errno.ENODEV:
                    raise
    return found


@context.entrypoint
def add_bridge(name: str) -> None:
    with _netlink() as ip:
        ip.link(
            'add',
            ifname=name,
            kind='bridge',
            IFLA_BR_FORWARD_DELAY=0,
            **_BRIDGE_SETTINGS,
        )


@context.entrypoint
def configure_bridge(name: str) -> None:
    with _netlink() as ip:
        ip.link('set', index=_index(name), kind='bridge', **_BRIDGE_SETTINGS)


@context.entrypoint
def add_veth(name: str, peer: str, mtu: int) -> None:
    with _netlink() as ip:
        ip.link(
            'add',
            ifname=name,
            kind='veth',
            mtu=mtu,
            peer={'ifname': peer, 'mtu': mtu},
        )


@context.entrypoint
def silence(name: str) -> None:
    _index(name)
    sysctls.silence(name)


@context.entrypoint
def enslave(name: str, bridge: str) -> None:
    with _netlink() as ip:
        ip.link('set', index=_index(name), master=_index(bridge))


@context.entrypoint
def set_up(name: str, up: bool) -> None:
    with _netlink() as ip:
        ip.link('set', index=_index(name), state='up' if up else 'down')


@context.entrypoint
def set_mtu(name: str, mtu: int) -> None:
    with _netlink() as ip:
        ip.link('set', index=_index(name), mtu=mtu)


@context.entrypoint
def rename(name: str, new_name: str) -> None:
    with _netlink() as ip:
        ip.link('set', index=_index(name), ifname=new_name)


@context.entrypoint
def delete(index: int) -> None:
    """Delete by index, so never a device that has since taken the name."""
    with _netlink() as ip:
        try:
            ip.link('del', index=index)
        except pyroute2.NetlinkError as error:
            if error.code != errno.ENODEV:
                raise


@contextlib.contextmanager
def _netlink() -> Iterator[Any]:
    try:
        with pyroute2.IPRoute() as ip:
            yield ip
    except pyroute2.NetlinkError as error:
        raise OSError(error.code, os.strerror(error.code)) from error


def _get(ip: Any, name: str) -> Any:
    return ip.link('get', ifname=name)[0]


def _index(name: str) -> int:
    try:
        return socket.if_nametoindex(name)
    except OSError:
        raise OSError(errno.ENODEV, f'there is no device {name}') from None


def _describe(message: Any) -> dict[str, Any]:
    name = message.get_attr('IFLA_IFNAME')
    info = message.get_attr('IFLA_LINKINFO')
    kind = info.get_attr('IFLA_INFO_KIND') if info else None
    # An index in another namespace means nothing in this one.
    peer_is_here = message.get_attr('IFLA_LINK_NETNSID') is None
    return {
        'name': name,
        'index': message['index'],
        'kind': kind,
        'up': bool(message['flags'] & ifinfmsg.IFF_UP),
        'mtu': message.get_attr('IFLA_MTU'),
        'master_index': message.get_attr('IFLA_MASTER'),
        'peer_index': message.get_attr('IFLA_LINK') if peer_is_here else None,
        'silent': sysctls.is_silent(name),
        'is_plain_bridge': kind == 'bridge' and _is_plain(info),
    }


def _is_plain(bridge_info: Any) -> bool:
    data = bridge_info.get_attr('IFLA_INFO_DATA')
    return all(
        data.get_attr(key) in (value, None)
        for key, value in _BRIDGE_SETTINGS.items()
    )
