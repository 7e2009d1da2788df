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
from typing import NamedTuple

from os_vif_internalport.kernel import nftables
from os_vif_internalport.kernel import xtables

# Linux 6.0 has dropped this one.
_AUTOMATIC = pathlib.Path('/proc/sys/net/netfilter/nf_conntrack_helper')
_MODULES = pathlib.Path('/sys/module')
_HELPERS = (
    *('amanda', 'ftp', 'h323', 'irc', 'netbios_ns'),
    *('pptp', 'sane', 'sip', 'snmp', 'tftp'),
)

_TARGET = re.compile(r'(?:.* )?-[jg] (\S+)(.*)')


class _Rule(NamedTuple):
    chain: str
    jumps_to: str
    sets_helper: bool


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
        kinds = [f'{family}-{kind}' for kind in ('nft', 'legacy')]
        for program in _installed(kinds) or _installed([family]):
            raw = xtables.read(xtables.save(program)).get('raw', {})
            rules = (
                _Rule(name, to[1], to[1] == 'CT' and ' --helper ' in to[2])
                for name, chain in raw.items()
                for to in filter(None, map(_TARGET.match, chain.rules))
            )
            for chain in _met_by_guests(rules, {'OUTPUT'}):
                yield f'the chain {chain} of the raw table of {family}'


def _installed(programs: list[str]) -> list[str]:
    return [each for each in programs if shutil.which(f'{each}-save')]


def _in_nftables() -> Iterator[str]:
    for table in nftables.tables_with_helpers():
        local = {
            chain
            for chain, hook in table.hooks().items()
            if hook in (nftables.INPUT, nftables.OUTPUT)
        }
        rules = (_Rule(c, *nftables.effects(r)) for c, r in table.rules())
        for chain in _met_by_guests(rules, local):
            yield f'the chain {chain} of the nftables table {table.name}'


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
