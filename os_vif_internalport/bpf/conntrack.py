# SPDX-License-Identifier: Apache-2.0
"""What an iptables driver keeps: its ports, their zones and connections."""

from __future__ import annotations

from collections.abc import Iterator
from collections.abc import Sequence
import errno
import ipaddress
import pathlib
import re
import socket
import subprocess
from typing import Any

import pyroute2

from os_vif_internalport.bpf import connections
from os_vif_internalport.bpf import layout

_SEES_BRIDGES = pathlib.Path('/proc/sys/net/bridge/bridge-nf-call-iptables')
_PORT = re.compile(r'--physdev-in tap([^\s+]+) --physdev-is-bridged')
_ZONE = re.compile(r'--physdev-in tap([^\s+]+) .*-j CT --zone (\d+)')
_ENTRY = re.compile(
    r'^\S+ +(?P<protocol>\d+) (?P<left>\d+) (?:(?P<state>[A-Z_2]+) )?.*?'
    r'src=(?P<source>\S+) dst=(?P<destination>\S+) '
    r'(?:sport=(?P<sport>\d+) dport=(?P<dport>\d+) )?.* zone=(?P<zone>\d+)',
    re.MULTILINE,
)
_ICMP = (socket.IPPROTO_ICMP, socket.IPPROTO_ICMPV6)
_TIMEOUT_S = 300
_SEEN_REPLY, _ASSURED, _CONFIRMED = 2, 4, 8
# The value and the mask of the flag that turns the check of windows off.
_LIBERAL = (8, 8)
# Conntrack numbers its states as we do, but that it has this one last.
_TCP_STATES = sorted(
    layout.TcpState, key=lambda state: state is layout.TcpState.SYN_SENT2
)


def zones() -> dict[str, int]:
    """Return the ports that iptables filters, by stem. A zone may be 0."""
    if not _SEES_BRIDGES.exists() or not int(_SEES_BRIDGES.read_text()):
        return {}
    try:
        saved = _run('iptables-save')
    except FileNotFoundError:
        return {}
    found = dict(_ZONE.findall(saved))
    return {stem: int(found.get(stem, 0)) for stem in _PORT.findall(saved)}


def listed() -> Iterator[tuple[int, connections.Connection]]:
    """Yield the connections that have a zone, with that."""
    for family in ('ipv4', 'ipv6'):
        for entry in _ENTRY.finditer(_run('conntrack', '-L', '-f', family)):
            protocol = int(entry['protocol'])
            if protocol in _ICMP:
                continue
            is_tcp = protocol == socket.IPPROTO_TCP
            yield (
                int(entry['zone']),
                connections.Connection(
                    protocol,
                    ipaddress.ip_address(entry['source']),
                    ipaddress.ip_address(entry['destination']),
                    int(entry['sport'] or 0),
                    int(entry['dport'] or 0),
                    '[UNREPLIED]' not in entry[0],
                    int(entry['left']),
                    layout.TcpState[entry['state'] if is_tcp else 'NONE'],
                ),
            )


def flush(zone: int) -> None:
    for family in ('ipv4', 'ipv6'):
        # It exits with 1 if there was nothing to delete.
        _run('conntrack', '-D', '-f', family, '-w', str(zone), fine=(0, 1))


def create(zone: int, given: Sequence[connections.Connection]) -> int:
    """Return how many were new to it."""
    count = 0
    for version, family in ((4, socket.AF_INET), (6, socket.AF_INET6)):
        with pyroute2.NFCTSocket(nfgen_family=family) as kernel:
            for each in (c for c in given if c.source.version == version):
                try:
                    kernel.entry('add', zone=zone, **_attributes(each))
                    count += 1
                except pyroute2.NetlinkError as error:
                    if error.code != errno.EEXIST:
                        raise OSError(*error.args) from None
    return count


def _attributes(given: connections.Connection) -> dict[str, Any]:
    source = (given.source, given.source_port)
    destination = (given.destination, given.destination_port)
    found = {
        'tuple_orig': _tuple(given.protocol, source, destination),
        'tuple_reply': _tuple(given.protocol, destination, source),
        'timeout': given.left_s,
        'status': _CONFIRMED | (_SEEN_REPLY | _ASSURED) * given.is_replied,
    }
    if given.protocol == socket.IPPROTO_TCP:
        # Conntrack has missed the scale of the windows.
        tcp = _nest(
            CTA_PROTOINFO_TCP_STATE=_TCP_STATES.index(given.state),
            CTA_PROTOINFO_TCP_FLAGS_ORIGINAL=_LIBERAL,
            CTA_PROTOINFO_TCP_FLAGS_REPLY=_LIBERAL,
        )
        found['protoinfo'] = _nest(CTA_PROTOINFO_TCP=tcp)
    return found


def _tuple(
    protocol: int,
    source: tuple[connections.Address, int],
    destination: tuple[connections.Address, int],
) -> dict[str, Any]:
    prefix = f'CTA_IP_V{source[0].version}'
    ends = {f'{prefix}_SRC': source[0], f'{prefix}_DST': destination[0]}
    return _nest(
        CTA_TUPLE_IP=_nest(**{name: str(end) for name, end in ends.items()}),
        CTA_TUPLE_PROTO=_nest(
            CTA_PROTO_NUM=protocol,
            CTA_PROTO_SRC_PORT=source[1],
            CTA_PROTO_DST_PORT=destination[1],
        ),
    )


def _nest(**members: object) -> dict[str, Any]:
    return {'attrs': list(members.items())}


def _run(*argv: str, fine: tuple[int, ...] = (0,)) -> str:
    done = subprocess.run(
        argv, capture_output=True, errors='replace', timeout=_TIMEOUT_S
    )
    if done.returncode not in fine:
        raise OSError(errno.EIO, f'{argv[0]}: {done.stderr.strip()}')
    return done.stdout
