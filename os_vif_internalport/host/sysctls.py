# SPDX-License-Identifier: Apache-2.0
"""The kernel's settings. Reading them takes no privilege."""

from __future__ import annotations

import pathlib

_NET = pathlib.Path('/proc/sys/net')

# With these, the host neither takes an address on a device, nor answers ARP
# there for its addresses elsewhere.
_SILENCE = {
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


def is_silent(device: str) -> bool:
    return not _not_yet_silent(device)


def silence(device: str) -> None:
    for path, value in _not_yet_silent(device).items():
        (_NET / path).write_text(value)


def _not_yet_silent(device: str) -> dict[str, str]:
    # A device has no IPv6 settings on a kernel without IPv6, or if its MTU is
    # too small for that.
    return {
        path.format(device): value
        for path, value in _SILENCE.items()
        if read(path.format(device)) not in (value, None)
    }
