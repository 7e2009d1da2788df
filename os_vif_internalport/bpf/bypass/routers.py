# SPDX-License-Identifier: Apache-2.0
"""Follows the host's routers, and says which need to see every packet."""

from __future__ import annotations

from collections.abc import Iterator
from concurrent import futures
import contextlib
import pathlib
import re
import selectors
import time
from typing import NamedTuple

from os_vif_internalport.kernel import links
from os_vif_internalport.kernel import namespaces
from os_vif_internalport.kernel import netlink
from os_vif_internalport.kernel import nftables
from os_vif_internalport.kernel import sysctls
from os_vif_internalport.kernel import tc
from os_vif_internalport.kernel import xtables

_FOLDER = pathlib.Path('/run/netns')
_LIBERAL = 'nf_conntrack_tcp_be_liberal'
_RETRY_S = 2
_SAVE_TIMEOUT_S = 20
_EXTENSIONS = {
    'has FWaaS': re.compile('fwaas'),
    'has a metering label': re.compile('neutron-meter-[lr]-'),
}
# Each of these does the same with every packet of a connection.
_STEADY = {
    *('comment', 'connmark', 'mark', 'multiport', 'tcp', 'udp', 'icmp'),
    *('icmp6', 'ACCEPT', 'DROP', 'RETURN', 'CONNMARK', 'MARK', 'CT'),
}
_MATCH_OR_TARGET = re.compile(r'(?:^| )-[mjg] (\S+)')


class Finding(NamedTuple):
    #: Why it may not be skipped. It goes on from the router's name.
    obstacle: str | None
    #: The name and MAC address of each.
    devices: frozenset[tuple[str, str]] = frozenset()


class Routers:
    def __init__(self) -> None:
        self._by_name: dict[str, _Router] = {}
        self._news = selectors.DefaultSelector()
        # So that no router's changes hold up what is said of the rest.
        self._inspector = futures.ThreadPoolExecutor(1)
        self._list_at = 0.0
        self._modules: list[bool] = []

    def findings(self, are_ports_new: bool) -> dict[str, Finding]:
        """By namespace. None is cleared by what is older than this call."""
        if (modules := xtables.legacy_modules()) != self._modules:
            self._modules, self._list_at = modules, 0
            while self._by_name:
                self._by_name.popitem()[1].close()
        if are_ports_new or time.monotonic() > self._list_at:
            self._list_at = time.monotonic() + _RETRY_S
            self._list()
        for key, _ in self._news.select(0):
            key.data.note_news()
        return {
            name: router.finding(self._inspector)
            for name, router in self._by_name.items()
        }

    def _list(self) -> None:
        present = {}
        for path in _FOLDER.glob('qrouter-*'):
            with contextlib.suppress(OSError):
                present[path.name] = path.stat().st_ino
        for name, router in [*self._by_name.items()]:
            # Our sockets would keep a deleted namespace alive.
            if present.get(name) != router.inode or router.has_failed:
                self._by_name.pop(name).close()
        for name in present.keys() - self._by_name.keys():
            with contextlib.suppress(OSError):
                self._by_name[name] = _Router(name, present[name], self._news)


class _Router:
    def __init__(
        self, name: str, inode: int, selector: selectors.BaseSelector
    ) -> None:
        self._path, self.inode = _FOLDER / name, inode
        with contextlib.ExitStack() as undo, namespaces.inside(self._path):
            self._news = []
            for source in (
                (netlink.ROUTE, netlink.LINKS | netlink.TC),
                (netlink.NETFILTER, netlink.NFTABLES),
            ):
                self._news.append(news := netlink.News(*source))
                undo.callback(news.close)
                news.set_aside()
                selector.register(news, selectors.EVENT_READ, self)
                undo.callback(selector.unregister, news)
            self._legacy = xtables.Legacy()
            undo.callback(self._legacy.close)
            self.close = undo.pop_all().close
        self._sizes: object = None
        self._is_stale, self.has_failed = True, False
        self._pending: futures.Future[Finding] | None = None
        self._last = Finding(None)

    def note_news(self) -> None:
        self._is_stale = True
        for news in self._news:
            news.read()

    def finding(self, inspector: futures.Executor) -> Finding:
        if (sizes := self._legacy.sizes()) != self._sizes:
            self._sizes, self._is_stale = sizes, True
        if self._pending and self._pending.done():
            try:
                self._last = self._pending.result()
            except Exception as error:
                self.has_failed = True
                self._last = Finding(f'cannot be read: {error}')
            self._pending = None
        if self._is_stale and not self._pending:
            self._is_stale = False
            self._pending = inspector.submit(
                _inspect, self._path, bool(self._sizes)
            )
        if self._pending:
            return self._last._replace(obstacle='is being looked at')
        return self._last


def _inspect(path: pathlib.Path, has_legacy: bool) -> Finding:
    with namespaces.inside(path):
        devices = frozenset((d.name, d.mac) for d in links.read_every())
        try:
            obstacle = next(_obstacles(has_legacy), None)
        except FileNotFoundError as error:
            obstacle = f'cannot be read without {error.filename}'
        return Finding(obstacle, devices)


def _obstacles(has_legacy: bool) -> Iterator[str]:
    if any(kinds - tc.PLAIN_QDISCS for kinds in tc.qdiscs().values()):
        yield 'has a bandwidth limit'
    tables = nftables.tables()
    for table in tables:
        if not table.is_of_iptables():
            yield f'has the table {table.name} in nftables'
    for kind in ['nft'] * bool(tables) + ['legacy'] * has_legacy:
        for program in ('iptables', 'ip6tables'):
            saved = xtables.save(f'{program}-{kind}', False, _SAVE_TIMEOUT_S)
            yield from _of_rules(saved)
        # It would lose track of a connection, and keep the entry for days.
        if sysctls.read(f'netfilter/{_LIBERAL}') == '0':
            yield f'has {_LIBERAL} off'


def _of_rules(saved: str) -> Iterator[str]:
    for what, pattern in _EXTENSIONS.items():
        if pattern.search(saved):
            yield what
    if 'is incompatible' in saved:
        yield 'has rules that iptables cannot show'
    for table, chains in xtables.read(saved).items():
        # Only a connection's first packet meets these.
        if table == 'nat':
            continue
        for chain in chains.values():
            for rule in chain.rules:
                for word in _MATCH_OR_TARGET.findall(rule):
                    if word not in _STEADY and word not in chains:
                        yield f'has a rule with {word}'
