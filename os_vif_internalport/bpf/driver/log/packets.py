# SPDX-License-Identifier: Apache-2.0
"""Prints a frame as the native firewall's log does, whatever is in it.

os-ken trusts what it parses. It raises all kinds of errors, and it never
returns from an option whose length is 0.
"""

from __future__ import annotations

from collections.abc import Iterator
import contextlib
import itertools
import sys

from os_ken.lib.packet import arp
from os_ken.lib.packet import ethernet
from os_ken.lib.packet import icmp
from os_ken.lib.packet import icmpv6
from os_ken.lib.packet import ipv4
from os_ken.lib.packet import ipv6
from os_ken.lib.packet import packet
from os_ken.lib.packet import sctp
from os_ken.lib.packet import tcp
from os_ken.lib.packet import udp
from os_ken.lib.packet import vlan

# What lies above these has been cut short, and is printed as bytes.
_PARSED = {
    *(ethernet.ethernet, vlan.vlan, vlan.svlan, arp.arp, ipv4.ipv4, ipv6.ipv6),
    *(icmp.icmp, icmpv6.icmpv6, sctp.sctp, tcp.tcp, udp.udp),
}
_MAX_CALLS = 2000


class _Endless(BaseException):
    """os-ken would swallow an Exception."""


def describe(frame: bytes) -> str:
    parts, kind, rest = [], ethernet.ethernet, frame
    with contextlib.suppress(Exception, _Endless), _bounded():
        # Zeros are padding.
        while kind in _PARSED and rest and any(rest):
            header, kind, rest = kind.parser(rest)
            parts.append(header)
    if rest and any(rest):
        parts.append(rest)
    return str(packet.Packet(protocols=parts))


@contextlib.contextmanager
def _bounded() -> Iterator[None]:
    """A timer would need the main thread, so this counts calls."""
    calls, before = itertools.count(), sys.getprofile()

    def count(*event: object) -> None:
        if next(calls) > _MAX_CALLS:
            raise _Endless

    sys.setprofile(count)
    try:
        yield
    finally:
        sys.setprofile(before)
