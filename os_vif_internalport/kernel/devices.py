# SPDX-License-Identifier: Apache-2.0
"""Changes to a port's devices. These run in the privsep daemon.

Its caller is not trusted, so each takes only names that a hybrid port has.
The daemon also keeps pyroute2's asyncio apart from nova-compute's eventlet.
"""

from __future__ import annotations

import errno

from os_vif_internalport.kernel import links
from os_vif_internalport.kernel import netlink
from os_vif_internalport.kernel import privileged
from os_vif_internalport.kernel import sysctls

# The guest's bridge forwards everything at once and remembers nothing: a
# learnt address would black-hole traffic after a live migration.
_BRIDGE_SETTINGS = {
    'IFLA_BR_AGEING_TIME': 0,
    'IFLA_BR_STP_STATE': 0,
    'IFLA_BR_MCAST_SNOOPING': 0,
}


@privileged.entrypoint
def add_bridge(name: str) -> None:
    _require_one_ports(name)
    with netlink.iproute() as ip:
        ip.link(
            'add',
            ifname=name,
            kind='bridge',
            IFLA_BR_FORWARD_DELAY=0,
            **_BRIDGE_SETTINGS,
        )


@privileged.entrypoint
def configure_bridge(name: str) -> None:
    links.change(_index(name), kind='bridge', **_BRIDGE_SETTINGS)


@privileged.entrypoint
def add_veth(name: str, peer: str, mtu: int, group: int = 0) -> None:
    """Make the pair, with its first end in a device group."""
    _require_one_ports(name, peer)
    with netlink.iproute() as ip:
        ip.link(
            'add',
            ifname=name,
            kind='veth',
            mtu=int(mtu),
            group=int(group),
            peer={'ifname': peer, 'mtu': int(mtu)},
        )


@privileged.entrypoint
def isolate(name: str) -> None:
    _index(name)
    sysctls.isolate(name)


@privileged.entrypoint
def enslave(name: str, bridge: str) -> None:
    _require_one_ports(name, bridge)
    links.change(_index(name), master=_index(bridge))


@privileged.entrypoint
def set_up(name: str, up: bool) -> None:
    links.change(_index(name), state='up' if up else 'down')


@privileged.entrypoint
def set_mtu(name: str, mtu: int) -> None:
    links.change(_index(name), mtu=int(mtu))


@privileged.entrypoint
def rename(name: str, new_name: str) -> None:
    _require_one_ports(name, new_name)
    links.change(_index(name), ifname=new_name)


@privileged.entrypoint
def delete(name: str, index: int) -> None:
    """Never delete a device that has since taken the name."""
    with netlink.unless(errno.ENODEV), netlink.iproute() as ip:
        if _index(name) == index:
            ip.link('del', index=index)


@privileged.entrypoint
def reconnect(bridges: dict[str, str]) -> None:
    """Isolate, enslave and raise many devices, up to the first failure."""
    for name, bridge in bridges.items():
        _require_one_ports(name, bridge)
        sysctls.isolate(name)
        links.connect(_index(name), _index(bridge))


def _require_one_ports(*names: str) -> None:
    short_ids = set()
    for name in names:
        found = links.NAME.fullmatch(name)
        if not found:
            raise OSError(errno.EPERM, f"{name!r} is no hybrid port's device")
        short_ids.add(found[2])
    if len(short_ids) > 1:
        raise OSError(errno.EPERM, f'{names} are of different ports')


def _index(name: str) -> int:
    _require_one_ports(name)
    if not (index := links.index_of(name)):
        raise OSError(errno.ENODEV, f'there is no device {name}')
    return index
