# SPDX-License-Identifier: Apache-2.0
"""Reads the maps of layout 1, so that an upgrade keeps rules and connections.

They had no rule as Neutron gave it, but services: prefixes of ports, each with
up to four terms that named sets of addresses. Here each term becomes a rule,
and each set a remote group. Those serve until the agent gives the port's own.
"""

from __future__ import annotations

import collections
from collections.abc import Iterable
from collections.abc import Iterator
from collections.abc import Sequence
import ipaddress
import struct
import time
from typing import Any

from os_vif_internalport.bpf import connections
from os_vif_internalport.bpf import layout
from os_vif_internalport.bpf import libbpf
from os_vif_internalport.bpf.policy import rulebook as rulebook_
from os_vif_internalport.bpf.policy import rules
from os_vif_internalport.kernel import conntrack

_INDEX = struct.Struct('=I')
_PORT = struct.Struct('=QQQ24xBxH12s')
_ADDRESS = struct.Struct('=IQ6sH16s')
_SERVICE = struct.Struct('=IQBBxB2s2x')
_TERM = struct.Struct('=QQHHI')
_TAGS = struct.Struct('=16I')
_CONNECTION = struct.Struct('=16s16sHHBBBB8xII12xBB2x')
_ADDRESS_BITS, _PROTOCOL_BITS = 128, 96
_TO_GUEST, _REPLIED = 1, 2
_TCP_STATES = (
    *('NONE', 'SYN_SENT', 'SYN_SENT2', 'SYN_RECV', 'ESTABLISHED'),
    *('FIN_WAIT', 'CLOSE_WAIT', 'LAST_ACK', 'TIME_WAIT', 'CLOSE'),
)


def is_old(program: libbpf.Program) -> bool:
    return 'ports1' in program.maps()


class Layout1:
    def __init__(self, program: libbpf.Program) -> None:
        self._maps = maps = program.maps()
        values = map(self._port, range(maps['ports1'].length))
        short_ids = (port[-1].rstrip(b'\0').decode() for port in values)
        self._slots = {
            short_id: slot
            for slot, short_id in enumerate(short_ids)
            if short_id
        }
        self._addresses = collections.defaultdict(list)
        for key in maps['addresses1']:
            bits, owner, mac, version, address = _ADDRESS.unpack(key)
            network = rules.Network(version, address, bits - _ADDRESS_BITS)
            self._addresses[owner].append(rules.Source(mac, network))
        self._services = collections.defaultdict(list)
        for key in maps['services1']:
            self._services[_SERVICE.unpack(key)[1]].append(key)
        self._groups: dict[int, rules.Group] = {}

    @classmethod
    def among(cls, programs: Iterable[libbpf.Program]) -> Layout1 | None:
        return next(map(cls, filter(is_old, programs)), None)

    def short_ids(self) -> list[str]:
        return list(self._slots)

    def filter(
        self, short_id: str, rulebook: rulebook_.Rulebook
    ) -> rules.Filter:
        """Return a port's rules. The rulebook is given their members."""
        *policies, sources, mode, refused, _ = self._port(
            self._slots[short_id]
        )
        for policy in set(policies) - self._groups.keys():
            group = rules.Group('', frozenset(self._rules(policy)))
            self._groups[policy] = group
            for remote in group.remotes:
                members = self._networks(int(remote.group_id), remote.version)
                rulebook.change_members(rules.MemberChange(remote, members))
        return rules.Filter(
            layout.Mode(mode),
            tuple(self._groups[policy] for policy in policies),
            # Each stands there a second time, for any MAC.
            frozenset(s for s in self._addresses[sources] if any(s.mac)),
            refused,
        )

    def connections(
        self, short_id: str
    ) -> Iterator[tuple[layout.Direction, connections.Connection]]:
        now_s = int(time.monotonic())
        for entry in self._entries(self._slots[short_id]):
            local, remote, local_port, remote_port, protocol = entry[:5]
            version, kind, has_ah, seen_s, lifetime_s, flags, state = entry[5:]
            left_s = seen_s + lifetime_s - now_s
            if kind or has_ah or left_s <= 0:
                continue
            size = 4 if version == 4 else 16
            ends = [
                (ipaddress.ip_address(local[:size]), local_port),
                (ipaddress.ip_address(remote[:size]), remote_port),
            ]
            direction = layout.Direction(flags & _TO_GUEST)
            source, destination = ends[::-1] if direction else ends
            yield (
                direction,
                connections.Connection(
                    protocol,
                    source[0],
                    destination[0],
                    source[1],
                    destination[1],
                    bool(flags & _REPLIED),
                    left_s,
                    conntrack.TcpState[_TCP_STATES[state]],
                ),
            )

    def forget(self, short_id: str) -> None:
        """Or a later start would bring back connections that have ended."""
        slot = _INDEX.pack(self._slots[short_id])
        self._maps['ports1'].put(slot, bytes(_PORT.size))

    def _port(self, slot: int) -> tuple[int, int, int, int, int, bytes]:
        return _PORT.unpack(self._maps['ports1'].get(_INDEX.pack(slot)) or b'')

    def _networks(self, owner: int, version: int) -> list[rules.Network]:
        found = (each.network for each in self._addresses[owner])
        return [each for each in found if each.version == version]

    def _rules(self, policy: int) -> Iterator[rules.Rule]:
        for key in self._services[policy]:
            bits, _, direction, version, protocol, port = _SERVICE.unpack(key)
            first = int.from_bytes(port, 'big')
            ports = (first, first | 0xFFFF >> max(bits - _PROTOCOL_BITS, 0))
            terms = _TERM.iter_unpack(self._maps['services1'].get(key) or b'')
            for remote, local, low, high, is_used in terms:
                locals_: Sequence[rules.Network | None] = [None]
                if local:
                    locals_ = self._networks(local, version)
                for each in locals_ if is_used else ():
                    yield rules.Rule(
                        layout.Direction(direction),
                        version,
                        protocol or None,
                        ports,
                        (low, high),
                        str(remote) if remote else None,
                        each,
                    )

    def _entries(self, slot: int) -> Iterator[tuple[Any, ...]]:
        table_id = self._maps['tables1'].get(_INDEX.pack(slot))
        if not table_id:
            return
        table = libbpf.Map.by_id(*_INDEX.unpack(table_id))
        for index in range(table.length):
            bucket = table.get(_INDEX.pack(index)) or b''
            for at, tag in enumerate(_TAGS.unpack_from(bucket)):
                # They are taken in order, and an even tag is being written.
                if not tag:
                    break
                if tag & 1:
                    offset = _TAGS.size + at * _CONNECTION.size
                    yield _CONNECTION.unpack_from(bucket, offset)
