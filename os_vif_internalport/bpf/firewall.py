# SPDX-License-Identifier: Apache-2.0
"""The BPF firewall of this network namespace. It needs root's capabilities."""

from __future__ import annotations

from collections.abc import Callable
from collections.abc import Collection
from collections.abc import Iterable
from collections.abc import Mapping
import contextlib
import logging
import threading
import time

from os_vif_internalport.bpf import attachment
from os_vif_internalport.bpf import events
from os_vif_internalport.bpf import guard
from os_vif_internalport.bpf import heartbeat
from os_vif_internalport.bpf import inspector
from os_vif_internalport.bpf import maps as maps_
from os_vif_internalport.bpf import notices
from os_vif_internalport.bpf import ports as ports_
from os_vif_internalport.bpf import reconciler
from os_vif_internalport.bpf import takeover
from os_vif_internalport.bpf.bypass import watch as bypass_
from os_vif_internalport.bpf.policy import rulebook
from os_vif_internalport.bpf.policy import rules
from os_vif_internalport.bpf.policy import uses
from os_vif_internalport.contract import trunks as trunks_

LOG = logging.getLogger(__name__)

Notice = notices.Notice

_LAST_WRITER_S = 60
# An agent that leaves out every port never begins a takeover.
_FIRST_BATCH_S = 60
_TIDY_S = 2
_RETRY_S = 30


class Firewall:
    def __init__(
        self,
        connections_per_port: int,
        connections_per_host: int | None = None,
        trunks: trunks_.Trunks | None = None,
        bypass: bypass_.Settings | None = None,
    ) -> None:
        """Take over from the last agent, or fail and leave all as it was."""
        self._guard = guard.Guard(_LAST_WRITER_S)
        with contextlib.ExitStack() as undo:
            undo.callback(self._guard.close)
            self._ports = ports_.Ports(
                self._guard, connections_per_port, connections_per_host, trunks
            )
            self._bypass = bypass and bypass_.Watch(self._ports, bypass)
            self._takeover = takeover.Takeover(self._ports.programs)
            watch = reconciler.Reconciler(self._ports)
            self._ports.recover(self._takeover.short_ids)
            self._takeover.spare(self._ports.by_short_id)
            self._guard.place(self._ports.by_short_id, heartbeat.VALID_S)
            self._guard.remark(self._ports.remarks())
            undo.pop_all()
        self.maps = maps_.Maps(self._ports.programs.by_name['tap_ingress'])
        self._rulebook = self._ports.rulebook
        #: What this agent has said. Other ports keep what the last one did.
        self._wanted: dict[str, rules.Filter] = {}
        #: Those of them whose device it has yet to mark as taken up.
        self._taken_up: set[str] = set()
        self._stale_at = time.monotonic() + _FIRST_BATCH_S
        self._lock = threading.Lock()
        self._has_litter = True
        self._uses = uses.Uses(self._ports.maps)
        self._heartbeat = heartbeat.Heartbeat(self._guard, self._ports.maps)
        self._heartbeat.beat()
        _repeat(self._heartbeat.beat, heartbeat.INTERVAL_S)
        _repeat(watch.step, 0)
        _repeat(inspector.Inspector(self._ports).look, inspector.INTERVAL_S)
        _repeat(self._tidy, _TIDY_S)
        _repeat(self._retry, _RETRY_S)
        bypass_.tidy(self._ports, bypass)
        if self._bypass:
            _repeat(self._bypass.step, bypass_.INTERVAL_S)

    def apply(
        self,
        ports: Mapping[str, rules.Filter | None],
        members: Iterable[rules.MemberChange] = (),
        taken_up: Collection[str] = (),
    ) -> None:
        """Change these ports and groups. None takes a port's rules away.

        ``taken_up`` names those of them whose present device the agent knows.
        A port that cannot have its rules is closed, and the rest go on.
        """
        with self._lock:
            self._apply(ports, members, taken_up)

    def set_trunks(self, trunks: trunks_.Trunks) -> None:
        with self._lock:
            self._ports.trunks = trunks
            self._join_trunks()

    def forget_members(self, remotes: Iterable[rules.Remote]) -> None:
        with self._lock:
            for remote in remotes:
                self._rulebook.forget_members(remote)

    def slot_of(self, short_id: str) -> int | None:
        port = self._ports.by_short_id.get(short_id)
        return port.slot if port else None

    def reports(self) -> list[maps_.Report]:
        return [self._ports.maps.report(p.slot) for p in self._ports.all()]

    def begin_takeover(self) -> None:
        """Close the ports that only iptables knows. Then its rules may go."""
        with self._lock:
            closed = self._ports.close_unless_known(self._takeover.short_ids)
            self._guard.know(port.short_id for port in closed)
            self._join_trunks()
            for port in closed:
                ports_.wire(port)
            self._note_stale()
            self._heartbeat.pause()

    def end_takeover(self) -> None:
        with self._lock:
            self._heartbeat.resume()
            for port in self._ports.all():
                if port.is_inherited:
                    port.is_inherited = False
                    ports_.wire(port)
            self._takeover.end()

    def _apply(
        self,
        ports: Mapping[str, rules.Filter | None],
        members: Iterable[rules.MemberChange] = (),
        taken_up: Collection[str] = (),
    ) -> None:
        self._has_litter = True
        due = {short_id: each for short_id, each in ports.items() if each}
        self._remove(ports.keys() - due.keys())
        self._wanted.update(due)
        due |= self._change_members(members)
        self._guard.know(due)
        self._taken_up.update(taken_up)
        for wanted in due.values():
            self._rulebook.expect(wanted.remotes)
        shrunk = self._rulebook.shrink()
        narrowed = {
            port
            for port in self._ports.all()
            if port.short_id not in due
            and self._rulebook.leads_to(port.ids, shrunk)
        }
        for port in narrowed:
            port.next_generation()
        changed = {}
        # The lightest first, so that no tenant's rules hold up a revocation.
        for short_id in sorted(
            due, key=lambda s: self._rulebook.weight(due[s])
        ):
            if found := self._set_rules(
                short_id, *self._enter(short_id, due[short_id])
            ):
                changed[found] = due[short_id].sources
        grown, failed = self._rulebook.grow()
        for port in narrowed.union(changed):
            # A connection may have been judged before its member came.
            if self._rulebook.leads_to(port.ids, grown):
                port.next_generation()
        for port in self._ports.all() if failed else ():
            if self._rulebook.leads_to(port.ids, failed):
                self._close(port)
        self._join_trunks()

        self._takeover.adopt(changed)
        for port in changed:
            if port.short_id in self._taken_up:
                port.take_up()
                self._taken_up.remove(port.short_id)
            ports_.wire(port)
        # And those that were opened meanwhile.
        self._takeover.adopt(changed)

    def _join_trunks(self) -> None:
        self._ports.join_trunks()
        if self._bypass:
            self._bypass.note_change()
        self._guard.remark(self._ports.remarks())

    def _change_members(
        self, changes: Iterable[rules.MemberChange]
    ) -> dict[str, rules.Filter]:
        """Return the ports that this takes past the limit, or back."""
        remotes = set()
        for change in changes:
            self._rulebook.change_members(change)
            remotes.add(change.remote)
        return {
            short_id: wanted
            for short_id, wanted in self._wanted.items()
            if not remotes.isdisjoint(wanted.remotes)
            and self._rulebook.has_too_many_members(wanted)
            != self._is_noted(short_id, Notice.TOO_MANY_MEMBERS)
        }

    def _enter(
        self, short_id: str, wanted: rules.Filter
    ) -> tuple[rules.Filter, rulebook.Ids]:
        try:
            if wanted.closed_because:
                raise notices.Refusal(wanted.closed_because)
            if self._rulebook.has_too_many_members(wanted):
                raise notices.Refusal(Notice.TOO_MANY_MEMBERS)
            return wanted, self._rulebook.enter(wanted)
        except (notices.Refusal, OSError) as error:
            LOG.error('The port of tap%s is closed: %s', short_id, error)
            notice = getattr(error, 'notice', Notice.NOT_STORED)
            return rules.closed(wanted.port_id, notice), rulebook.Ids()

    def _set_rules(
        self, short_id: str, wanted: rules.Filter, ids: rulebook.Ids
    ) -> attachment.Attachment | None:
        is_inherited = short_id in self._takeover.short_ids
        try:
            port = self._ports.set_rules(short_id, wanted, ids, is_inherited)
        except OSError as error:
            LOG.error('The guard holds tap%s: %s', short_id, error)
            return None
        port.next_generation()
        return port

    def _close(self, port: attachment.Attachment) -> None:
        """One that the agent has left out only lacks some members."""
        if wanted := self._wanted.get(port.short_id):
            closed = rules.closed(wanted.port_id, Notice.NOT_STORED)
            port.set_rules(closed, rulebook.Ids())
            ports_.wire(port)

    def _remove(self, short_ids: Collection[str]) -> None:
        for short_id in short_ids:
            self._wanted.pop(short_id, None)
            self._taken_up.discard(short_id)
            self._ports.remove(short_id)
        self._guard.forget(short_ids)

    def _is_noted(self, short_id: str, notice: Notice) -> bool:
        port = self._ports.by_short_id.get(short_id)
        return bool(port and notice in port.notices)

    def _note_stale(self) -> None:
        for port in self._ports.all():
            if port.short_id not in self._wanted and any(port.ids):
                port.note(Notice.STALE)

    def _tidy(self) -> None:
        with self._lock:
            left_out = self._ports.by_short_id.keys() - self._wanted.keys()
            left_out -= self._ports.subports()
            if gone := [s for s in left_out if not ports_.exists(s)]:
                self._remove(gone)
                self._join_trunks()
            if time.monotonic() > self._stale_at:
                self._note_stale()
            if gone or self._has_litter:
                self._has_litter = self._rulebook.sweep(self._ports.ids())
                self._uses.forget_rules_that_went()
            events.forget_unfollowed(self._ports.maps)
            self._ports.table.sweep()
            self._guard.remark(self._ports.remarks())

    def _retry(self) -> None:
        with self._lock:
            failed = {
                short_id: wanted
                for short_id, wanted in self._wanted.items()
                if short_id not in self._ports.by_short_id
                or self._is_noted(short_id, Notice.NOT_STORED)
            }
            if failed:
                self._apply(failed)


def _repeat(work: Callable[[], None], interval_s: float) -> None:
    """Until the process ends."""

    def run() -> None:
        while True:
            time.sleep(interval_s)
            try:
                work()
            except Exception:
                LOG.exception('The BPF firewall failed, and will try again')
                time.sleep(1)

    threading.Thread(target=run, daemon=True).start()
