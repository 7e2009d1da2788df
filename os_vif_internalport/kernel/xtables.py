# SPDX-License-Identifier: Apache-2.0
"""The rules of iptables and ip6tables, as their programs save them."""

from __future__ import annotations

from collections.abc import Iterable
import re
from typing import NamedTuple

from os_vif_internalport.kernel import privileged

# A comment may hold a line break, and is saved with it.
_WHOLE_LINE = re.compile(r'(?:[^"\\]|\\.|"(?:[^"\\]|\\.)*")*')


class Chain(NamedTuple):
    #: Only a built-in chain has one.
    policy: str | None
    #: Each is all that follows "-A CHAIN".
    rules: list[str]
    #: The packets that each has matched, if they were saved.
    counts: list[int]


def save(
    program: str,
    with_counts: bool = False,
    timeout_s: float = privileged.TIMEOUT_S,
) -> str:
    """Save all tables: asked for one, the legacy kind would create it."""
    options = ['--counters'] if with_counts else []
    return privileged.run(f'{program}-save', *options, timeout_s=timeout_s)


def read(saved: str) -> dict[str, dict[str, Chain]]:
    """Return each table's chains, by name."""
    found: dict[str, dict[str, Chain]] = {}
    chains: dict[str, Chain] = {}
    lines = iter(saved.split('\n'))
    for line in lines:
        if line.startswith('['):
            counters, _, line = line.partition(' ')
            count = int(counters[1:].partition(':')[0])
            chains[line.split(' ', 2)[1]].counts.append(count)
        if line.startswith('-A '):
            if '\\' in line or line.count('"') % 2:
                line = _with_rest_of_comment(line, lines)
            name, _, text = line[3:].partition(' ')
            chains[name].rules.append(text)
        elif line.startswith(':'):
            name, policy, *_ = [*line[1:].split(), '-']
            chains[name] = Chain(policy.strip('-') or None, [], [])
        elif line.startswith('*'):
            chains = found[line[1:]] = {}
    return found


def _with_rest_of_comment(line: str, lines: Iterable[str]) -> str:
    if _WHOLE_LINE.fullmatch(line):
        return line
    for rest in lines:
        line += f' {rest}'
        if _WHOLE_LINE.fullmatch(line):
            break
    return line
