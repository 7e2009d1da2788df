# SPDX-License-Identifier: Apache-2.0
"""The kernel's settings. Reading them takes no privilege."""

from __future__ import annotations

import pathlib

_NET = pathlib.Path('/proc/sys/net')

# With these, the host neither takes an address on a device, nor answers ARP
# there for its addresses elsewhere.
_ISOLATION = {
    'ipv6/conf/{}/disable_ipv6': '1',
    'ipv4/conf/{}/arp_ignore': '1',
    'ipv4/conf/{}/arp_announce': '2',
}


def read(path: str) -> str | None:
    """Return a setting under ``net``, or None if the kernel has none such."""
    try:
        return (_NET / path).read_bytes().decode().strip()
    except FileNotFoundError:
        return None


def has_ipv6() -> bool:
    return (_NET / 'ipv6').exists()


def filters_bridges(program: str) -> bool | None:
    """Whether bridged packets meet iptables. None without br_netfilter."""
    value = read(f'bridge/bridge-nf-call-{program}')
    return None if value is None else value == '1'


def isolate(device: str) -> None:
    for pattern, value in _ISOLATION.items():
        path = pattern.format(device)
        # A device has no IPv6 settings on a kernel without IPv6, or if its
        # MTU is too small for that.
        if read(path) not in (value, None):
            (_NET / path).write_text(value)
