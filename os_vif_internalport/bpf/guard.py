# SPDX-License-Identifier: Apache-2.0
"""Closes each hybrid port whose qvb has no program.

It is a table of nftables' bridge family, which needs no br_netfilter. It holds
the ports that we know by their devices' names, whatever is dead. It holds all
other ports only while the agent has a heartbeat, so a later driver gets its
new ones. For each of the two, and for frames to qvb as for those from it::

    iifgroup != FILTERED ether type { 8021q, 8021ad } drop
    iifgroup != { FILTERED, UNBOUND } meta protocol != { arp, rarp } drop

A new port is a trunk of every tenant's VLAN until the agent binds it, and the
program passes tagged frames where there is no port security. So those wait for
the agent. ARP passes, as a guest that has just migrated announces itself
before it has rules.

The table also holds what the agent says of trunks, in a set that no rule uses.
"""

from __future__ import annotations

from collections.abc import Iterable
from collections.abc import Iterator
import contextlib
import errno
import os
import struct
import threading
from typing import NamedTuple

import tenacity

from os_vif_internalport.bpf import notices
from os_vif_internalport.kernel import device_groups
from os_vif_internalport.kernel import netlink
from os_vif_internalport.kernel import nftables

_TABLE = nftables.Table(nftables.BRIDGE, 'internalport_bpf')
# The kernel lets one socket own it, and deletes it when that is closed.
_LOCK = nftables.Table(nftables.BRIDGE, 'internalport_bpf_writer')
# Hosts have these names stored.
_HEARTBEAT, _PORTS = 'lease', 'ports'
_TRUNKS = 'trunks'
_HOOKS = {'input': nftables.INPUT, 'forward': nftables.FORWARD}
_PRIORITY = -200
_ETHERNET = struct.pack('=H', 1)
_REMARK = struct.Struct('16s16s')
_ARP, _RARP = b'\x08\x06', b'\x80\x35'


class State(NamedTuple):
    has_heartbeat: bool
    #: The short ids of the ports that it knows by name.
    short_ids: list[str]
    remarks: list[notices.Remark]


def read() -> State | None:
    """Return None if it is not there."""
    try:
        has_heartbeat = bool(_TABLE.elements(_HEARTBEAT))
    except OSError:
        return None
    names: list[str] = []
    remarks = []
    # Until the agent's restart, a host has the last release's table.
    with contextlib.suppress(FileNotFoundError):
        names += map(netlink.text, _TABLE.elements(_PORTS))
        for key in _TABLE.elements(_TRUNKS):
            halves = map(netlink.text, _REMARK.unpack(key))
            remarks.append(notices.Remark(*halves))
    if not _TABLE.rules():
        return None
    short_ids = [name[3:] for name in names if name.startswith('qvb')]
    return State(has_heartbeat, short_ids, remarks)


class Guard:
    """Whoever has one is the only writer of the whole firewall."""

    def __init__(self, wait_s: float) -> None:
        self._short_ids: set[str] = set()
        self._remarks: set[notices.Remark] = set()
        self._heartbeat_s = 0
        self._lock = threading.Lock()
        self._kernel = netlink.Channel(netlink.NETFILTER)
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(PermissionError),
            stop=tenacity.stop_after_delay(wait_s),
            wait=tenacity.wait_fixed(0.1),
            reraise=True,
        )
        self._owner = netlink.Channel(netlink.NETFILTER)
        claim = nftables.transaction(_LOCK.add(nftables.OWNED))
        try:
            retrying(self._owner.ask, *claim)
        except PermissionError:
            raise OSError(
                errno.EBUSY,
                'an agent still runs bpf_hybrid here, or its privsep daemon '
                'does. "nft list ruleset bridge" names the process',
            ) from None
        except OSError as error:
            raise OSError(
                error.errno,
                "nftables' bridge family and Linux 5.13 are needed: "
                f'{error.strerror}',
            ) from None

    def close(self) -> None:
        self._kernel.close()
        self._owner.close()

    def place(self, short_ids: Iterable[str], heartbeat_s: int = 0) -> None:
        with self._lock:
            self._short_ids, self._heartbeat_s = set(short_ids), heartbeat_s
            self._commit(*self._whole())

    def renew(self, heartbeat_s: int) -> None:
        with self._lock:
            self._heartbeat_s = heartbeat_s
            self._change(
                *_TABLE.delete_elements(_HEARTBEAT), *self._heartbeat()
            )
            if len(_TABLE.rules()) != len(_rules()):
                self._commit(*self._whole())

    def know(self, short_ids: Iterable[str]) -> None:
        with self._lock:
            if new := set(short_ids) - self._short_ids:
                self._short_ids |= new
                self._change(*_TABLE.add_elements(_PORTS, _names(new)))

    def forget(self, short_ids: Iterable[str]) -> None:
        with self._lock:
            if gone := self._short_ids.intersection(short_ids):
                self._short_ids -= gone
                self._change(*_TABLE.delete_elements(_PORTS, _names(gone)))

    def remark(self, remarks: Iterable[notices.Remark]) -> None:
        """Replace all that is said of trunks. Call ``place`` first."""
        with self._lock:
            old, self._remarks = self._remarks, set(remarks)
            if old != self._remarks:
                gone, new = old - self._remarks, self._remarks - old
                self._change(
                    *_TABLE.delete_elements(_TRUNKS, _keys(gone)),
                    *_TABLE.add_elements(_TRUNKS, _keys(new)),
                )

    def remove(self) -> None:
        self._commit(*_TABLE.delete())

    def _change(self, *changes: netlink.Request) -> None:
        try:
            self._commit(*changes)
        except OSError:
            # Someone has flushed the host's rules.
            self._commit(*self._whole())

    def _commit(self, *changes: netlink.Request) -> None:
        self._kernel.ask(*nftables.transaction(*changes))

    def _whole(self) -> Iterator[netlink.Request]:
        yield from (*_TABLE.delete(), _TABLE.add())
        yield _TABLE.add_set(
            _HEARTBEAT, nftables.DEVICE_TYPES, has_timeouts=True
        )
        yield _TABLE.add_set(_PORTS, nftables.DEVICE_NAMES)
        yield _TABLE.add_set(_TRUNKS, nftables.NAME_PAIRS)
        yield from _TABLE.add_elements(_TRUNKS, _keys(self._remarks))
        yield from self._heartbeat()
        yield from _TABLE.add_elements(_PORTS, _names(self._short_ids))
        for chain, hook in _HOOKS.items():
            yield _TABLE.add_chain(chain, hook, _PRIORITY)
        for chain, matches in _rules():
            yield _TABLE.add_rule(
                chain, nftables.DROP, matches, nftables.counter()
            )

    def _heartbeat(self) -> Iterator[netlink.Request]:
        keys = [_ETHERNET] if self._heartbeat_s else []
        return _TABLE.add_elements(_HEARTBEAT, keys, self._heartbeat_s)


def _rules() -> list[tuple[str, bytes]]:
    def is_not(key: int, value: bytes) -> bytes:
        return nftables.meta_is(key, value, is_negated=True)

    filtered, unbound = (
        struct.pack('=I', group) for group in device_groups.OF_BPF
    )
    # A bridge that is made anew has no program to keep its guest off the host.
    found = [('input', nftables.meta_in(nftables.IIFNAME, _PORTS))]
    for name, group in (
        (nftables.IIFNAME, nftables.IIFGROUP),
        (nftables.OIFNAME, nftables.OIFGROUP),
    ):
        for is_held in (
            nftables.meta_in(name, _PORTS),
            nftables.meta_in(nftables.IIFTYPE, _HEARTBEAT),
        ):
            start = nftables.meta_is(name, b'qvb') + is_not(group, filtered)
            is_bare = (
                is_not(group, unbound)
                + is_not(nftables.PROTOCOL, _ARP)
                + is_not(nftables.PROTOCOL, _RARP)
            )
            for rest in (nftables.is_tagged(), is_bare):
                found.append(('forward', start + is_held + rest))
    return found


def _keys(remarks: Iterable[notices.Remark]) -> list[bytes]:
    return [_REMARK.pack(*map(os.fsencode, each)) for each in remarks]


def _names(short_ids: Iterable[str]) -> list[bytes]:
    return [
        os.fsencode(prefix + short_id).ljust(16, b'\0')
        for short_id in short_ids
        for prefix in ('qvb', 'tap')
    ]
