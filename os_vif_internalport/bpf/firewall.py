# SPDX-License-Identifier: Apache-2.0
"""The BPF firewall of this network namespace. It needs root's capabilities.

A port is known by its stem: what follows tap, qbr and qvb in its devices'
names. One that has no rules has no program either, and the guard closes it.
"""

from __future__ import annotations

from collections.abc import Iterable
from collections.abc import Mapping
import contextlib
import errno
import logging
import secrets
import socket
import threading
import time

from os_vif_internalport.bpf import conntrack
from os_vif_internalport.bpf import guard
from os_vif_internalport.bpf import handover
from os_vif_internalport.bpf import hooks
from os_vif_internalport.bpf import keeper
from os_vif_internalport.bpf import layout
from os_vif_internalport.bpf import maps as maps_
from os_vif_internalport.bpf import programs
from os_vif_internalport.bpf import rulebook
from os_vif_internalport.bpf import rules

LOG = logging.getLogger(__name__)

_RETRY_S = 2.0
# What the bridge allows beyond the MTU: Ethernet's header and a VLAN tag.
_FRAMING = 18
_TRACKED = (layout.Mode.STATELESS, layout.Mode.STATEFUL)


class Firewall:
    def __init__(self, connections_per_port: int) -> None:
        """Take over from the last agent, or fail and leave all as it was."""
        self._table_size = connections_per_port
        earlier = hooks.any_program()
        self._programs = programs.Programs(
            maps_.Maps(earlier) if earlier else None
        )
        self._maps = self._programs.maps
        hooks.require_support(self._programs.by_name['tap_ingress'])
        self._rulebook = rulebook.Rulebook(self._maps)
        self._slots = self._maps.ports()
        self._entries: dict[str, rulebook.Entry] = {}
        # The ports that iptables still filters, with their conntrack zones.
        self._inherited = conntrack.zones()
        self._stems: dict[int, str] = {}
        # Each port's devices with their groups, as they were last set.
        self._marked: dict[str, set[tuple[int, int]]] = {}
        # The qvb that the agent has taken up, of each port.
        self._bound: dict[str, int] = {}
        self._due: dict[str, float] = {}
        self._lock = threading.Lock()

        watch = keeper.Watch()
        for stem in {*self._slots, *self._inherited}:
            qvb = hooks.devices(stem).qvb
            with hooks.unless(errno.ENODEV):
                if qvb and (
                    stem in self._inherited
                    or hooks.group(qvb) == guard.FILTERED_GROUP
                ):
                    self._bound[stem] = qvb
            self._wire(stem)
        self._lease = keeper.Lease(self._maps)
        self._lease.start()
        watch.start(self._attend)

    def apply(
        self,
        ports: Mapping[str, rules.Filter | None],
        members: Mapping[str, frozenset[rules.Network]],
        taken_up: Iterable[str] = (),
    ) -> None:
        """Change these ports and groups. None takes a port's rules away.

        ``taken_up`` names those of them whose present device the agent knows.
        """
        with self._lock:
            for stem in taken_up:
                self._bound[stem] = hooks.devices(stem).qvb
            self._rulebook.set_members(members)
            wanted = {stem: each for stem, each in ports.items() if each}
            entries = {s: self._rulebook.enter(wanted[s]) for s in wanted}
            try:
                self._rulebook.shrink()
                for stem in (
                    ports.keys() - wanted.keys()
                ) & self._slots.keys():
                    self._remove(stem)
                for stem, entry in entries.items():
                    self._set_rules(stem, wanted[stem], entry)
                self._rulebook.grow()
            finally:
                self._maps.next_generation()
            self._wire_with_connections(wanted)
            if self._entries.keys() == self._slots.keys():
                self._rulebook.sweep(self._entries.values())

    def reports(self) -> list[maps_.Report]:
        with self._lock:
            return [self._maps.report(slot) for slot in self._slots.values()]

    def begin_takeover(self) -> None:
        """Close the ports that got no rules. Then iptables' rules may go."""
        with self._lock:
            for stem in self._slots.keys() - self._entries.keys():
                self._remove(stem)
            for stem in self._inherited.keys() - self._slots.keys():
                del self._inherited[stem]
                self._bound.pop(stem, None)
                if qvb := hooks.devices(stem).qvb:
                    self._marked.pop(stem, None)
                    with hooks.unless(errno.ENODEV):
                        hooks.set_group(qvb, 0)
            self._rulebook.sweep(self._entries.values())
            self._lease.pause()

    def end_takeover(self) -> None:
        with self._lock:
            self._lease.resume()
            zones, self._inherited = self._inherited, {}
            for stem in zones:
                self._wire(stem)
        # A later driver would give the zones to other ports.
        for zone in filter(None, zones.values()):
            conntrack.flush(zone)

    def _set_rules(
        self, stem: str, wanted: rules.Filter, entry: rulebook.Entry
    ) -> None:
        if stem not in self._slots:
            taken = set(self._slots.values())
            free = next((s for s in self._maps.slots if s not in taken), None)
            if free is None:
                raise OSError(
                    errno.ENOSPC, f'{len(taken)} ports are the limit'
                )
            self._slots[stem] = free
        port = self._maps.port(self._slots[stem])
        port.stem = stem.encode()
        port.policies[:] = entry.policies
        port.sources = entry.sources
        port.refused_rules = min(entry.refused_rules, 0xFFFF)
        checked = {source.network.version for source in wanted.sources}
        port.unchecked = sum(1 << version for version in {4, 6} - checked)
        port.mode = wanted.mode
        self._maps.put_port(self._slots[stem], port)
        self._entries[stem] = entry

    def _remove(self, stem: str) -> None:
        handover.let_go(self._maps, stem, self._slots[stem])
        del self._slots[stem]
        self._entries.pop(stem, None)
        self._stems = {i: s for i, s in self._stems.items() if s != stem}
        self._marked.pop(stem, None)
        self._bound.pop(stem, None)

    def _wire_with_connections(
        self, ports: Mapping[str, rules.Filter]
    ) -> None:
        heirs = {}
        for stem, wanted in ports.items():
            if zone := self._inherited.get(stem):
                heirs[zone] = handover.Heir(self._slots[stem], wanted.sources)
                self._provide_table(self._slots[stem])
        handover.take_connections(self._programs, heirs)
        for stem in ports:
            self._wire(stem)
        # And those that were opened meanwhile.
        handover.take_connections(self._programs, heirs)

    def _attend(self, indexes: set[int] | None) -> None:
        with self._lock:
            now = time.monotonic()
            stems = {stem for stem, due in self._due.items() if due <= now}
            if indexes is None:
                stems.update(self._slots, self._inherited)
            stems.update(map(self._stem_of, indexes or ()))
        for stem in stems:
            with self._lock:
                try:
                    self._wire(stem)
                except OSError:
                    LOG.exception('The port of tap%s stays closed', stem)

    def _stem_of(self, index: int) -> str:
        if stem := self._stems.pop(index, None):
            return stem
        with contextlib.suppress(OSError, OverflowError):
            name = socket.if_indextoname(index)
            if name.startswith(hooks.PREFIXES):
                return name[3:]
        return ''

    def _wire(self, stem: str) -> None:
        """Bring a port's devices in line with its slot."""
        due = self._due.pop(stem, None)
        if stem not in self._slots and stem not in self._inherited:
            return
        found = hooks.devices(stem)
        self._stems.update((index, stem) for index in found if index)
        try:
            if stem in self._slots:
                self._filter(stem, found)
                self._shorten(stem, found, due)
            self._mark(stem, found)
        except OSError as error:
            self._due[stem] = time.monotonic() + _RETRY_S
            if error.errno != errno.ENODEV:
                raise

    def _filter(self, stem: str, found: hooks.Devices) -> None:
        slot = self._slots[stem]
        if found.qvb:
            self._provide_table(slot)
        port = self._maps.port(slot)
        is_bare = found.qvb and not hooks.attached(found.qvb, hooks.QVB[1])
        if is_bare or port.qvb != found.qvb:
            # The tap must not send to a qvb that does not judge yet.
            port.qvb, port.tap = found.qvb, 0
            self._maps.put_port(slot, port)
        if found.qvb:
            self._attach(found.qvb, hooks.QVB, slot)
        if found.qbr:
            self._attach(found.qbr, hooks.QBR, slot)

    def _shorten(
        self, stem: str, found: hooks.Devices, due: float | None
    ) -> None:
        """Let frames skip the bridge, unless iptables has yet to see them."""
        slot = self._slots[stem]
        port = self._maps.port(slot)
        port.tap = (
            found.tap if all(found) and stem not in self._inherited else 0
        )
        if port.tap:
            mtu = min(hooks.mtu(f'tap{stem}'), hooks.mtu(f'qvb{stem}'))
            port.max_frame = mtu + _FRAMING
        self._maps.put_port(slot, port)
        if not port.tap:
            return
        now = time.monotonic()
        if hooks.attached(port.tap, *hooks.TAP) or (due and due <= now):
            self._attach(port.tap, hooks.TAP, slot)
        else:
            self._due[stem] = due or now + keeper.TAP_SETTLES_S

    def _mark(self, stem: str, found: hooks.Devices) -> None:
        """Have the guard let it be, and iptables too once it is ours."""
        wanted = set()
        if found.qvb == self._bound.get(stem):
            wanted.add((found.qvb, guard.FILTERED_GROUP))
        else:
            wanted.add((found.qvb, guard.UNBOUND_GROUP))
        if stem in self._slots:
            wanted.add((found.qbr, guard.FILTERED_GROUP))
        # Only once, as the kernel reports it as a change even if it is none.
        for index, group in wanted - self._marked.get(stem, set()):
            if index:
                hooks.set_group(index, group)
        self._marked[stem] = wanted

    def _provide_table(self, slot: int) -> None:
        port = self._maps.port(slot)
        if port.mode in _TRACKED and not port.bucket_mask:
            port.seed = secrets.randbits(64)
            port.bucket_mask = self._maps.add_table(slot, self._table_size)
            self._maps.put_port(slot, port)

    def _attach(
        self, index: int, wanted: tuple[hooks.Hook, ...], slot: int
    ) -> None:
        by_name = self._programs.by_name
        if any(
            hooks.attached(index, h) != by_name[h.program].id for h in wanted
        ):
            if wanted is hooks.TAP:
                hooks.add_ingress_hook(index)
            else:
                hooks.add_both_hooks(index)
            for hook in wanted:
                hooks.attach(index, hook, by_name[hook.program], slot)
