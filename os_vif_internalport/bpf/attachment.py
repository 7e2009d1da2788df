# SPDX-License-Identifier: Apache-2.0
"""One port of the firewall: its slot in the maps, and its devices' filters."""

from __future__ import annotations

from collections.abc import Iterator
import contextlib
import errno
import threading
import time

from os_vif_internalport.bpf import hooks
from os_vif_internalport.bpf import layout
from os_vif_internalport.bpf import notices
from os_vif_internalport.bpf import programs as programs_
from os_vif_internalport.bpf.policy import rulebook
from os_vif_internalport.bpf.policy import rules
from os_vif_internalport.bpf.policy import tries
from os_vif_internalport.kernel import device_groups
from os_vif_internalport.kernel import links
from os_vif_internalport.kernel import netlink
from os_vif_internalport.kernel import tc

# libvirt deletes and adds a new tap's qdisc, and fails if ours comes between.
TAP_SETTLES_S = 1.0
_RETRY_S = 2.0
# What the bridge allows beyond the MTU: Ethernet's header and a VLAN tag.
_FRAMING = 18


class Attachment:
    """Each has a lock of its own, so no port waits for another's rules."""

    def __init__(
        self, programs: programs_.Programs, short_id: str, slot: int
    ) -> None:
        self.short_id, self.slot = short_id, slot
        self._programs, self._maps = programs, programs.maps
        self._lock = threading.RLock()
        port = self._maps.port(slot)
        self.ids = rulebook.Ids(port.policies, port.sources)
        self.devices = hooks.devices(short_id)
        #: When it has to be wired again, though no device may have changed.
        self.due: float | None = None
        #: Frames have to cross the bridge, where iptables still judges them.
        self.is_inherited = False
        #: The qvb that the agent has taken up.
        self._bound = 0
        self._is_gone = False
        self.notices: set[notices.Notice] = set()
        if qvb := self.devices.qvb:
            with netlink.unless(errno.ENODEV):
                if links.get(qvb).group == device_groups.FILTERED:
                    self._bound = qvb
            if earlier := hooks.attached(qvb, hooks.QVB[0]):
                self.notices |= earlier.notices
        if port.id and port.mode == layout.Mode.CLOSED and not self.notices:
            self.notices.add(notices.Notice.NO_RULES)

    def set_rules(self, wanted: rules.Filter, ids: rulebook.Ids) -> None:
        with self._edited() as port:
            self._is_gone = False
            port.id = (wanted.port_id or self.short_id).encode()[:40]
            port.name = tries.digest('port', [self.short_id])
            port.policies, port.sources = self.ids = ids
            port.refused_rules = min(wanted.refused_rules, 0xFFFF)
            checked = {source.network.version for source in wanted.sources}
            port.unchecked = sum(1 << version for version in {4, 6} - checked)
            port.mode = wanted.mode
            # Generation 0 marks a connection that has yet to face the rules.
            port.generation = port.generation or 1
            self.notices &= {notices.Notice.TABLE_FULL, notices.Notice.TCX}
            if wanted.closed_because:
                self.notices.add(wanted.closed_because)
            if wanted.refused_rules:
                self.notices.add(notices.Notice.REFUSED_RULES)

    def next_generation(self) -> None:
        """Have its connections face the rules again, at their next packet."""
        with self._edited() as port:
            port.generation = port.generation % 0xFFFFFFFF + 1

    def take_up(self) -> None:
        """The agent knows the present device, and will bind it."""
        with self._lock:
            self._bound = hooks.devices(self.short_id).qvb

    def note(self, notice: notices.Notice, is_so: bool = True) -> None:
        with self._lock:
            if is_so != (notice in self.notices):
                self.notices ^= {notice}
                self.wire()

    def wire(self) -> None:
        """Bring its devices in line with its slot."""
        with self._lock:
            due, self.due = self.due, None
            if self._is_gone:
                return
            self.devices = hooks.devices(self.short_id)
            try:
                self._filter()
                self._mark()
                self._shorten(due)
            except OSError as error:
                self.due = time.monotonic() + _RETRY_S
                if error.errno != errno.ENODEV:
                    raise

    def let_go(self) -> None:
        """Leave it to the guard, for as long as that holds."""
        with self._lock:
            self._is_gone = True
            with self._edited() as port:
                port.tap = 0
            detach(self.short_id)

    @contextlib.contextmanager
    def _edited(self) -> Iterator[layout.Port]:
        with self._lock:
            port = self._maps.port(self.slot)
            yield port
            self._maps.put_port(self.slot, port)

    def _filter(self) -> None:
        qvb, qbr, _ = self.devices
        stale = self._stale(qvb, hooks.QVB, self.notices)
        is_bare = None in stale.values()
        with self._edited() as port:
            if is_bare or port.qvb != qvb:
                # The tap must not send to a qvb that does not judge yet.
                port.qvb, port.tap = qvb, 0
        # If attaching fails, the guard has to hold it.
        try:
            self._attach(qvb, stale, self.notices)
        except OSError:
            if is_bare and links.get(qvb).group in device_groups.OF_BPF:
                links.set_group(qvb, 0)
            raise
        self._attach(qbr, self._stale(qbr, hooks.QBR))

    def _mark(self) -> None:
        """Have the guard let it be, and iptables too once it is ours."""
        qvb, qbr, _ = self.devices
        if qvb:
            if links.get(qvb).group == device_groups.TAKEN_UP:
                self._bound = qvb
            is_bound = qvb == self._bound
            links.set_group(
                qvb,
                device_groups.FILTERED if is_bound else device_groups.UNBOUND,
            )
        if qbr:
            links.set_group(qbr, device_groups.FILTERED)

    def _shorten(self, due: float | None) -> None:
        tap = self.devices.tap
        is_short = all(self.devices) and not self.is_inherited
        with self._edited() as port:
            port.tap = tap if is_short else 0
            if is_short:
                ends = map(links.get, (tap, self.devices.qvb))
                port.max_frame = min(end.mtu for end in ends) + _FRAMING
        stale, now = self._stale(tap, hooks.TAP), time.monotonic()
        if None not in stale.values() or (is_short and due and due <= now):
            self._attach(tap, stale)
        elif is_short:
            self.due = due or now + TAP_SETTLES_S

    def _stale(
        self,
        index: int,
        wanted: tuple[hooks.Hook, ...],
        said: set[notices.Notice] | None = None,
    ) -> dict[hooks.Hook, hooks.Filter | None]:
        """Return the hooks that lack what they should have."""
        found = {hook: hooks.attached(index, hook) for hook in wanted if index}
        return {
            hook: there
            for hook, there in found.items()
            if not there
            or there.program_id != self._programs.by_name[hook.program].id
            or there.notices != (said or set())
        }

    def _attach(
        self,
        index: int,
        stale: dict[hooks.Hook, hooks.Filter | None],
        said: set[notices.Notice] | None = None,
    ) -> None:
        if stale and index == self.devices.tap:
            # libvirt can replace this qdisc, but would fail on clsact.
            tc.add_qdisc(index, 'ingress')
        elif stale:
            hooks.add_both_hooks(index)
        for hook in stale:
            program = self._programs.by_name[hook.program]
            hooks.attach(index, hook, program, self.slot, said or ())


def detach(short_id: str) -> None:
    qvb, qbr, tap = hooks.devices(short_id)
    # libvirt may be deleting the tap's qdisc.
    with netlink.unless(errno.ENODEV, errno.ENOENT, errno.EINVAL):
        if tap:
            hooks.detach(tap, hooks.TAP)
    for index in filter(None, (qvb, qbr)):
        with netlink.unless(errno.ENODEV):
            if links.get(index).group in device_groups.OF_BPF:
                links.set_group(index, 0)
            # Open vSwitch cannot police a port that has it.
            tc.delete_qdisc(index, 'clsact')
