# SPDX-License-Identifier: Apache-2.0
"""Saves what iptables holds, and places our guard in it.

Without Neutron's rules, a guest's traffic runs off the end of the FORWARD
chain and is accepted. The guard drops it instead. It stands right after
Neutron's rules, which accept or drop all of their ports' traffic, so it sees
only the packets of ports that have none.
"""

from __future__ import annotations

from concurrent import futures
import contextlib
import errno
import functools
import pathlib
import shutil
from typing import NamedTuple

from os_vif_internalport.iptables.audit import duties
from os_vif_internalport.iptables.audit import rules
from os_vif_internalport.iptables.audit import snapshot
from os_vif_internalport.iptables.audit import tables
from os_vif_internalport.kernel import privileged
from os_vif_internalport.kernel import sysctls
from os_vif_internalport.kernel import xtables

_COMMENT = 'internalport-guard'
_GUARD = f'-i qbr+ -m comment --comment {_COMMENT} -j DROP'
_LEGACY_TABLES = pathlib.Path('/proc/net/ip_tables_names')
# Neutron's agent may move its rules between our look and our change.
_TRIES = 4


class _Forward(NamedTuple):
    """The FORWARD chain, in one of the kernel's two kinds of iptables."""

    program: str
    listed: list[rules.Rule]
    #: Neutron's firewall's, if the chain leads there.
    prefix: str | None

    @property
    def guards(self) -> list[rules.Rule]:
        """Ours. A guard may also name one bridge, as hosts hold such too."""
        return [rule for rule in self.listed if rule.comment == _COMMENT]

    @property
    def position(self) -> int:
        """How many rules come before the guard."""
        others = [rule for rule in self.listed if rule.comment != _COMMENT]
        neutrons = (
            position
            for position, rule in enumerate(others, start=1)
            if self.prefix and rule.target.startswith(f'{self.prefix}-')
        )
        return max(neutrons, default=0)

    @property
    def is_guarded(self) -> bool:
        here = self.listed[self.position :][:1]
        return here == self.guards and [r.text for r in here] == [_GUARD]


@privileged.entrypoint
def save(with_counts: bool) -> tuple[list[tuple[int, str]], str]:
    """Return the tables of each IP version, and the ipsets."""
    kind = _kind_in_use()[0].program.removeprefix('iptables')
    with futures.ThreadPoolExecutor() as pool:
        saved = {
            version: pool.submit(xtables.save, program + kind, with_counts)
            for version, program in _programs().items()
        }
        ipsets = ''
        # Without them, only a rule that names a set cannot be followed.
        with contextlib.suppress(OSError):
            ipsets = privileged.run('ipset', 'save')
        return [(key, each.result()) for key, each in saved.items()], ipsets


@privileged.entrypoint
def place_guard() -> bool:
    """Return whether FORWARD leads to Neutron's rules."""
    for _ in range(_TRIES):
        in_use = _kind_in_use()
        chains = [in_use[0], *_twins(in_use[0])]
        unguarded = [each for each in chains if not each.is_guarded]
        if not unguarded:
            return all(each.prefix for each in chains)
        for each in unguarded:
            _replace_guards(each, f'-I FORWARD {each.position + 1} {_GUARD}')
        # A packet meets both kinds, and in the other nothing accepts it first.
        _lift(in_use[1:])
    raise OSError(errno.EAGAIN, 'another program keeps moving the guard')


@privileged.entrypoint
def lift_guard() -> None:
    _lift([*map(_forward, _kinds())])


def _programs() -> dict[int, str]:
    return {
        version: program
        for version, program in snapshot.PROGRAMS.items()
        if version == 4 or sysctls.has_ipv6()
    }


def _kinds() -> list[str]:
    """Return the default iptables, and the others that may hold rules."""
    names = ['iptables', 'iptables-nft']
    # Asking a kernel without legacy tables would load their modules.
    if _has_legacy_tables():
        names.append('iptables-legacy')
    return [name for name in names if shutil.which(name)]


def _kind_in_use() -> list[_Forward]:
    """Return the kind that the agent uses, and then those that it does not."""
    if not shutil.which('iptables'):
        raise OSError(errno.ENOENT, 'iptables is not installed here')
    seen: list[_Forward] = []
    for program in _kinds():
        forward = _forward(program)
        if forward.prefix:
            return [forward, *seen]
        seen.append(forward)
    if _has_legacy_tables() and not shutil.which('iptables-legacy'):
        raise OSError(
            errno.ENOENT,
            "Neutron's agent may use iptables-legacy, which is not installed "
            'here',
        )
    return seen[:1]


def _has_legacy_tables() -> bool:
    return _LEGACY_TABLES.exists() and 'filter' in _LEGACY_TABLES.read_text()


def _twins(forward: _Forward) -> list[_Forward]:
    """Return the same chain for IPv6, if the kernel has that."""
    program = forward.program.replace('iptables', 'ip6tables')
    return [_forward(program)] if sysctls.has_ipv6() else []


def _forward(program: str) -> _Forward:
    listed = privileged.run(program, '-w', '-S', 'FORWARD')
    chain = tables.read(f'*filter\n:FORWARD -\n{listed}')['filter']
    found = [*chain.chains['FORWARD'].rules]
    prefixes = (
        rule.target.removesuffix('-FORWARD')
        for rule in found
        if rule.target.endswith('-FORWARD') and rule.text.startswith('-j ')
    )
    is_firewall = functools.partial(_is_firewall, program)
    return _Forward(program, found, next(filter(is_firewall, prefixes), None))


def _is_firewall(program: str, prefix: str) -> bool:
    """Docker and Neutron's other agents have a FORWARD chain too."""
    try:
        privileged.run(program, '-w', '-S', prefix + duties.FALLBACK)
    except OSError:
        return False
    return True


def _lift(kinds: list[_Forward]) -> None:
    for forward in kinds:
        for each in (_forward(forward.program), *_twins(forward)):
            if each.guards:
                _replace_guards(each)


def _replace_guards(forward: _Forward, *new: str) -> None:
    # All go, so it does not matter which of them a "-D" is taken to mean.
    old = [f'-D FORWARD {rule.text}' for rule in forward.guards]
    privileged.run(
        f'{forward.program}-restore',
        '--noflush',
        '-w',
        stdin='\n'.join(['*filter', *old, *new, 'COMMIT', '']),
    )
