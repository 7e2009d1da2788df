# SPDX-License-Identifier: Apache-2.0
"""Which ports Neutron filters, and the guard for a port that it might not.

Without Neutron's rules, a guest's traffic runs off the end of the FORWARD
chain and is accepted. A guard drops it instead. It stands right after the
jump to Neutron's rules, which accept or drop all of their ports' traffic, so
while those are in place it sees no packet.
"""

from __future__ import annotations

import contextlib
import dataclasses
import enum
import errno
import re
import shutil
import subprocess

from os_vif_internalport.host import privileged
from os_vif_internalport.host import sysctls

_PROGRAMS = ('iptables', 'ip6tables')
_COMMENT = 'internalport-guard'
_TIMEOUT_S = 120
_NO_IPTABLES = 'iptables is not installed here'

# Each of Neutron's agents has a FORWARD chain. The firewall's has this too.
_FIREWALL = re.compile(r'^:(\S+)-sg-fallback ', re.MULTILINE)
_JUMP = re.compile(r'--physdev-(in|out) (tap[^\s+]+) --physdev-is-bridged')
# Our firewall driver's word on each table.
_MARKER = re.compile(r'^:(\S+-x-state) ', re.MULTILINE)
_FLAT = re.compile(r'"internalport: flat: ([^"]*)"')
_GUARD = re.compile(rf'^-A FORWARD -i (\S+) .*{_COMMENT}', re.MULTILINE)


class Layout(enum.StrEnum):
    """How Neutron's rules are arranged."""

    INDEXED = 'indexed'
    #: Our driver runs, but has loaded a table as Neutron wrote it.
    FLAT = 'flat'
    STOCK = 'stock'
    #: iptables works, but shows no chain of Neutron's.
    MISSING = 'missing'
    UNKNOWN = 'unknown'


@dataclasses.dataclass(frozen=True)
class Firewall:
    #: Why Neutron's rules cannot be seen, if they cannot.
    unseen_because: str | None
    #: The taps that have rules for both directions, in IPv4 and IPv6.
    filtered_taps: frozenset[str] = frozenset()
    guarded_bridges: frozenset[str] = frozenset()
    layout: Layout = Layout.UNKNOWN
    flat_because: str | None = None

    def lacks_rules_for(self, tap: str) -> bool:
        return not (self.unseen_because or tap in self.filtered_taps)


def read() -> Firewall:
    unseen_because, taps, bridges, markers = _read()
    flat = _FLAT.search(markers)
    if unseen_because:
        is_blind = unseen_because == _NO_IPTABLES
        layout = Layout.UNKNOWN if is_blind else Layout.MISSING
    elif flat:
        layout = Layout.FLAT
    else:
        layout = Layout.INDEXED if markers else Layout.STOCK
    return Firewall(
        unseen_because,
        frozenset(taps),
        frozenset(bridges),
        layout,
        flat[1] if flat else None,
    )


@privileged.context.entrypoint
def add_guard(bridge: str) -> bool:
    """Guard a bridge. Return whether Neutron's rules could be seen."""
    tables = _filter_tables()
    for program, saved in tables.items():
        position = _position_after_neutron(saved)
        if position and bridge not in _GUARD.findall(saved):
            _run(program, '-w', '-I', 'FORWARD', str(position), *_rule(bridge))
    return any(map(_position_after_neutron, tables.values()))


@privileged.context.entrypoint
def remove_guard(bridge: str) -> bool:
    """Lift a guard. Return whether Neutron's rules could be seen."""
    tables = _filter_tables()
    for program, saved in tables.items():
        if bridge in _GUARD.findall(saved):
            _run(program, '-w', '-D', 'FORWARD', *_rule(bridge))
    return any(map(_position_after_neutron, tables.values()))


@privileged.context.entrypoint
def _read() -> tuple[str | None, list[str], list[str], str]:
    tables = _filter_tables()
    guarded = [b for saved in tables.values() for b in _GUARD.findall(saved)]
    if not tables:
        return _NO_IPTABLES, [], [], ''
    if not _position_after_neutron(tables['iptables']):
        return (
            "iptables shows no chain of Neutron's firewall (it may use the "
            'other of iptables-nft and iptables-legacy, or have no port yet)',
            [],
            guarded,
            '',
        )
    # On a host without IPv6, Neutron writes no IPv6 rules.
    filtered = [
        _filtered_taps(saved)
        for saved in tables.values()
        if _position_after_neutron(saved)
    ]
    return None, sorted(set.intersection(*filtered)), guarded, _markers(tables)


def _markers(filter_tables: dict[str, str]) -> str:
    found = []
    for program, saved in filter_tables.items():
        if chain := _MARKER.search(saved):
            found += re.findall(rf'^-A {chain[1]} .*', saved, re.MULTILINE)
            for table in ('nat', 'raw'):
                # Tables are loaded one by one, so it may not be there yet.
                with contextlib.suppress(OSError):
                    found.append(
                        _run(program, '-w', '-t', table, '-S', chain[1])
                    )
    return '\n'.join(found)


def _filter_tables() -> dict[str, str]:
    if not shutil.which('iptables-save'):
        return {}
    programs = _PROGRAMS if sysctls.has_ipv6() else _PROGRAMS[:1]
    return {each: _run(f'{each}-save', '-t', 'filter') for each in programs}


def _filtered_taps(saved: str) -> set[str]:
    jumps = set(_JUMP.findall(saved))
    return {tap for way, tap in jumps if way == 'in' and ('out', tap) in jumps}


def _position_after_neutron(saved: str) -> int | None:
    jumps = {f'-A FORWARD -j {x}-FORWARD' for x in _FIREWALL.findall(saved)}
    rules = re.findall(r'^-A FORWARD .*', saved, re.MULTILINE)
    for position, rule in enumerate(rules, start=1):
        if rule in jumps:
            return position + 1
    return None


def _rule(bridge: str) -> tuple[str, ...]:
    return ('-i', bridge, '-m', 'comment', '--comment', _COMMENT, '-j', 'DROP')


def _run(*argv: str) -> str:
    done = subprocess.run(
        argv,
        capture_output=True,
        encoding='utf-8',
        errors='replace',
        timeout=_TIMEOUT_S,
    )
    if done.returncode:
        raise OSError(errno.EIO, f'{argv[0]}: {done.stderr.strip()}')
    return done.stdout
