# SPDX-License-Identifier: Apache-2.0
"""Finds what gives guests' connections a conntrack helper on this host.

A helper reads FTP, TFTP or the like, and has iptables pass the second
connection that those agree on. The BPF firewall has no such thing.
"""

from __future__ import annotations

from collections.abc import Iterable
from collections.abc import Iterator
import pathlib
import re
import shutil
import struct
import subprocess
from typing import NamedTuple

from os_vif_internalport.kernel import netlink

# Linux 6.0 has dropped this one.
_AUTOMATIC = pathlib.Path('/proc/sys/net/netfilter/nf_conntrack_helper')
_MODULES = pathlib.Path('/sys/module')
_HELPERS = (
    *('amanda', 'ftp', 'h323', 'irc', 'netbios_ns'),
    *('pptp', 'sane', 'sip', 'snmp', 'tftp'),
)

_RAW_TABLE = re.compile(r'^\*raw$.*?^COMMIT$', re.MULTILINE | re.DOTALL)
_RULE = re.compile(r'^-A (\S+).* -[jg] (\S+)(.*)', re.MULTILINE)

# From linux/netfilter/nf_tables.h.
_GET_CHAINS, _GET_RULES, _GET_OBJECTS = 0xA04, 0xA07, 0xA13
_HELPER_OBJECT = struct.pack('!I', 3)
_INPUT_AND_OUTPUT = (struct.pack('!I', 1), struct.pack('!I', 3))


class _Rule(NamedTuple):
    chain: str
    jumps_to: str = ''
    sets_helper: bool = False


def in_use() -> list[str]:
    """Name each setting, but those for the host's own connections."""
    return sorted({*_automatic(), *_in_nftables(), *_in_iptables()})


def _automatic() -> Iterator[str]:
    if _AUTOMATIC.exists() and int(_AUTOMATIC.read_text()):
        for name in _HELPERS:
            if (_MODULES / f'nf_conntrack_{name}').exists():
                yield f'nf_conntrack_{name} with nf_conntrack_helper = 1'


def _in_iptables() -> Iterator[str]:
    for family in ('iptables', 'ip6tables'):
        # The kernel runs the rules of both kinds, whichever is the default.
        kinds = (f'{family}-{kind}-save' for kind in ('nft', 'legacy'))
        programs = [*filter(shutil.which, kinds)] or [f'{family}-save']
        for program in filter(shutil.which, programs):
            # Asked for one table, the legacy kind would create it.
            saved = subprocess.check_output(
                [program], stderr=subprocess.DEVNULL, errors='replace'
            )
            raw = ''.join(_RAW_TABLE.findall(saved))
            rules = (
                _Rule(chain, target, target == 'CT' and ' --helper ' in rest)
                for chain, target, rest in _RULE.findall(raw)
            )
            for chain in _met_by_guests(rules, {'OUTPUT'}):
                yield f'the chain {chain} of the raw table of {family}'


def _in_nftables() -> Iterator[str]:
    tables = {
        (family, found[1])
        for family, found in _dump(_GET_OBJECTS)
        if found[3] == _HELPER_OBJECT
    }
    for table in tables:
        local = {
            netlink.text(chain[3])
            for family, chain in _dump(_GET_CHAINS)
            if (family, chain[1]) == table
            and netlink.attributes(chain.get(4, b'')).get(1)
            in _INPUT_AND_OUTPUT
        }
        rules = (
            _read(netlink.text(rule[2]), expression)
            for family, rule in _dump(_GET_RULES)
            if (family, rule[1]) == table
            for expression in netlink.members(rule.get(4, b''))
        )
        name = netlink.text(table[1])
        for chain in _met_by_guests(rules, local):
            yield f'the chain {chain} of the nftables table {name}'


def _read(chain: str, expression: bytes) -> _Rule:
    parts = netlink.attributes(expression)
    kind, given = netlink.text(parts[1]), netlink.attributes(parts.get(2, b''))
    if kind == 'objref':
        # One that looks its object up in a map does not give the type.
        helps = given.get(1, _HELPER_OBJECT) == _HELPER_OBJECT
        return _Rule(chain, sets_helper=helps)
    if kind == 'immediate':
        verdict = netlink.attributes(given[2]).get(2, b'')
        target = netlink.attributes(verdict).get(2, b'')
        return _Rule(chain, jumps_to=netlink.text(target))
    return _Rule(chain)


def _met_by_guests(rules: Iterable[_Rule], local: set[str]) -> set[str]:
    """Return the chains that set a helper, unless only local ones call them.

    A chain with no caller counts, as a map of verdicts may lead to it.
    """
    helping: set[str] = set()
    callers: dict[str, set[str]] = {}
    for rule in rules:
        callers.setdefault(rule.jumps_to, set()).add(rule.chain)
        if rule.sets_helper:
            helping.add(rule.chain)
    while more := {c for c in callers.keys() - local if callers[c] <= local}:
        local = local | more
    return helping - local


def _dump(kind: int) -> Iterator[tuple[int, dict[int, bytes]]]:
    """Yield the family and the attributes of each."""
    request = netlink.Request(kind, netlink.DUMP, bytes(4))
    for body in netlink.ask(netlink.NETFILTER, request):
        yield body[0], netlink.attributes(body, 4)
