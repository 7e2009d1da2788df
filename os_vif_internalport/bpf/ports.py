# SPDX-License-Identifier: Apache-2.0
"""The ports that the kernel holds, for the one process that may change them.

A port is known by its short id: what follows tap, qbr and qvb in its devices'
names. It outlives the agent, in the maps and in the guard.
"""

from __future__ import annotations

from collections.abc import Iterable
from collections.abc import Iterator
import errno
import logging

from os_vif_internalport import names
from os_vif_internalport.bpf import attachment
from os_vif_internalport.bpf import connections
from os_vif_internalport.bpf import guard as guard_
from os_vif_internalport.bpf import hooks
from os_vif_internalport.bpf import layout
from os_vif_internalport.bpf import maps as maps_
from os_vif_internalport.bpf import migration
from os_vif_internalport.bpf import notices
from os_vif_internalport.bpf import programs
from os_vif_internalport.bpf import table
from os_vif_internalport.bpf import vlans
from os_vif_internalport.bpf.policy import rulebook
from os_vif_internalport.bpf.policy import rules
from os_vif_internalport.contract import trunks as trunks_

LOG = logging.getLogger(__name__)

_UNTRACKED = (layout.Mode.OPEN, layout.Mode.STATELESS)


class Ports:
    def __init__(
        self,
        guard: guard_.Guard,
        per_port: int = table.PER_PORT,
        per_host: int | None = None,
        trunks: trunks_.Trunks | None = None,
    ) -> None:
        """Load the programs over the last agent's maps, and attach none.

        Without ``trunks``, subports keep the VLAN ids that those maps have.
        """
        self.guard = guard
        self.trunks = trunks
        earlier = [*hooks.programs()]
        self._old = migration.Layout1.among(earlier)
        current = (maps_.Maps(p) for p in earlier if not migration.is_old(p))
        self.programs = programs.Programs(next(current, None), per_host)
        self.maps = self.programs.maps
        hooks.require_support(self.programs.by_name['tap_ingress'])
        self.table = table.Table(self.programs, per_port, per_host)
        self.by_short_id = {
            short_id: attachment.Attachment(self.programs, short_id, slot)
            for short_id, slot in self.maps.ports().items()
        }
        self.rulebook = rulebook.Rulebook(self.maps, self.ids())
        self._vlans = vlans.Vlans(self.maps)

    def recover(self, inherited: Iterable[str] = ()) -> None:
        """Put this release's programs on all that an earlier agent left."""
        old_short_ids = self._old.short_ids() if self._old else []
        if self._old:
            for short_id in old_short_ids:
                if short_id not in self.by_short_id:
                    wanted = self._old.filter(short_id, self.rulebook)
                    self.set_rules(
                        short_id, wanted, self.rulebook.enter(wanted)
                    )
            # Without the members that it was given for that.
            self.rulebook = rulebook.Rulebook(self.maps, self.ids())
        # The maps go with the last device that has a program.
        state = guard_.read()
        self.close_unless_known(state.short_ids if state else ())
        self.join_trunks()
        for short_id in self.by_short_id.keys() & set(inherited):
            self.by_short_id[short_id].is_inherited = True
        for short_id, port in self.by_short_id.items():
            # The last agent may have died between a change and this.
            port.next_generation()
            self.table.open(port.slot)
            if short_id in old_short_ids:
                self._migrate(port)
            else:
                wire(port)
        self._old = None

    def all(self) -> list[attachment.Attachment]:
        """Return a copy, as another thread may add or remove one."""
        return list(self.by_short_id.values())

    def ids(self) -> list[rulebook.Ids]:
        return [port.ids for port in self.all()]

    def set_rules(
        self,
        short_id: str,
        wanted: rules.Filter,
        ids: rulebook.Ids,
        is_inherited: bool = False,
    ) -> attachment.Attachment:
        """Raise OSError if it is new, and the host has no room for it."""
        if port := self.by_short_id.get(short_id):
            was = self.maps.port(port.slot).mode
            port.set_rules(wanted, ids)
            if wanted.mode != was and wanted.mode in _UNTRACKED:
                # Its connections go on unseen, and leave their windows behind.
                self.table.close(port.slot)
                self.table.open(port.slot)
            return port
        taken = {each.slot for each in self.by_short_id.values()}
        slot = next((s for s in self.maps.slots if s not in taken), None)
        if slot is None:
            raise OSError(errno.ENOSPC, f'{len(taken)} ports are the limit')
        # The last agent may have died as it added or removed a port.
        self.maps.clear_port(slot)
        self.table.close(slot)
        self.table.open(slot)
        port = attachment.Attachment(self.programs, short_id, slot)
        port.is_inherited = is_inherited
        port.set_rules(wanted, ids)
        # From the next line on, another thread may give it its programs.
        if short_id in map(names.short_id, self.trunks or ()):
            self._vlans.add(vlans.Tag(slot, vlans.UNTAGGED), slot)
        self.by_short_id[short_id] = port
        return port

    def join_trunks(self) -> None:
        """Lead each VLAN id to its subport, if both ends have a slot."""
        if self.trunks is None:
            return
        wanted = {}
        for parent_id, subports in self.trunks.items():
            if parent := self.by_short_id.get(names.short_id(parent_id)):
                wanted[vlans.Tag(parent.slot, vlans.UNTAGGED)] = parent.slot
                for port_id, vlan in subports:
                    port = self.by_short_id.get(names.short_id(port_id))
                    if port and vlan:
                        wanted[vlans.Tag(parent.slot, vlan)] = port.slot
        self._vlans.replace(wanted)

    def subports(self) -> set[str]:
        """Return the short ids of those that a parent's frames can reach."""
        slots = {slot for tag, slot in self._vlans.slots.items() if tag.vlan}
        return {port.short_id for port in self.all() if port.slot in slots}

    def remarks(self) -> Iterator[notices.Remark]:
        tags = {slot: tag for tag, slot in self._vlans.slots.items()}
        for port in self.all():
            if tag := tags.get(port.slot):
                said = [*port.notices] if tag.vlan else []
                for word in (
                    notices.vlan_word(tag.vlan),
                    *map(notices.word, said),
                ):
                    yield notices.Remark(port.short_id, word)

    def close_unless_known(
        self, short_ids: Iterable[str]
    ) -> list[attachment.Attachment]:
        closed = rules.closed('', notices.Notice.NO_RULES)
        return [
            self.set_rules(short_id, closed, rulebook.Ids())
            for short_id in short_ids
            if short_id not in self.by_short_id and exists(short_id)
        ]

    def remove(self, short_id: str) -> None:
        if port := self.by_short_id.get(short_id):
            port.let_go()
            self._vlans.forget(port.slot)
            self.maps.clear_port(port.slot)
            self.table.close(port.slot)
            del self.by_short_id[short_id]

    def _migrate(self, port: attachment.Attachment) -> None:
        old = self._old
        assert old

        def adopt() -> None:
            for direction, each in old.connections(port.short_id):
                connections.adopt(self.programs, port.slot, direction, each)

        adopt()
        wire(port)
        # And those that were opened meanwhile.
        adopt()
        old.forget(port.short_id)


def wire(port: attachment.Attachment) -> None:
    """One port's trouble must not keep the others waiting."""
    try:
        port.wire()
    except OSError as error:
        LOG.error('tap%s cannot get its programs: %s', port.short_id, error)


def exists(short_id: str) -> bool:
    qvb, qbr, _ = hooks.devices(short_id)
    return bool(qvb or qbr)
