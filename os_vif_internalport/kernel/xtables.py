# SPDX-License-Identifier: Apache-2.0
"""The rules of iptables and ip6tables, as their programs save them."""

from __future__ import annotations

from collections.abc import Iterable
import contextlib
import ctypes
import os
import pathlib
import re
import socket
import struct
from typing import NamedTuple

from os_vif_internalport.kernel import descriptors
from os_vif_internalport.kernel import privileged

# A comment may hold a line break, and is saved with it.
_WHOLE_LINE = re.compile(r'(?:[^"\\]|\\.|"(?:[^"\\]|\\.)*")*')


# Each family's list of tables, and the level of its socket options.
_LEGACY = {
    socket.AF_INET: ('ip_tables_names', socket.IPPROTO_IP),
    socket.AF_INET6: ('ip6_tables_names', socket.IPPROTO_IPV6),
}
# A table's name, and then its hooks, its count of rules and its size.
_GET_INFO, _INFO = 64, struct.Struct('=32s52x')
_OWN = pathlib.Path('/proc/thread-self/net')
_LIBC = ctypes.CDLL(None)


def legacy_modules() -> list[bool]:
    """A ``Legacy`` that was made before one was loaded lacks its tables."""
    return [(_OWN / name).exists() for name, _ in _LEGACY.values()]


class Legacy:
    """The legacy tables of the namespace in which it is made.

    The kernel sends no news of these, but tells their sizes quickly.
    """

    def __init__(self) -> None:
        self._families = []
        with contextlib.ExitStack() as undo:
            for family, (name, level) in _LEGACY.items():
                # Without the module, which the first such rule loads.
                with contextlib.suppress(FileNotFoundError):
                    fd = descriptors.set_aside(
                        os.open(_OWN / name, os.O_RDONLY)
                    )
                    undo.callback(os.close, fd)
                    asker = socket.socket(family, socket.SOCK_DGRAM)
                    asker = undo.enter_context(descriptors.socket_aside(asker))
                    self._families.append((fd, asker, level))
            self.close = undo.pop_all().close

    def sizes(self) -> list[bytes]:
        """Return something for each table, which changes with its rules."""
        found = []
        for fd, asker, level in self._families:
            for name in os.pread(fd, 1024, 0).split():
                # Python's getsockopt cannot pass the name in.
                info = ctypes.create_string_buffer(
                    _INFO.pack(name), _INFO.size
                )
                size = ctypes.byref(ctypes.c_uint(_INFO.size))
                _LIBC.getsockopt(asker.fileno(), level, _GET_INFO, info, size)
                found.append(info.raw)
        return found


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
