# SPDX-License-Identifier: Apache-2.0
"""What each hybrid port is, and what is wrong with it."""

from __future__ import annotations

from collections.abc import Iterable
from collections.abc import Iterator
from collections.abc import Sequence
from concurrent import futures
import dataclasses
import enum

from os_vif_internalport.contract import verdict
from os_vif_internalport.contract import view
from os_vif_internalport.host import host as host_
from os_vif_internalport.host import isolation
from os_vif_internalport.host import presence
from os_vif_internalport.kernel import locks
from os_vif_internalport.wiring import identity
from os_vif_internalport.wiring import observed
from os_vif_internalport.wiring import plan
from os_vif_internalport.wiring import suitability
from os_vif_internalport.wiring import survey

#: In place of a kind of link.
SUBPORT = 'subport'

_REPAIR = '"internalport repair"'
_REMOVE_ORPHANS = '"internalport repair --remove-orphans"'


class Fault(enum.Enum):
    MISWIRED = 'miswired'
    ORPHANED = 'orphaned'
    HALF_CONVERTED = 'half-converted'
    UNFILTERED = 'unfiltered'
    UNKNOWN = 'unknown'
    BLOCKED = 'blocked'
    WRONG_DIRECTION = 'wrong-direction'
    # These are the firewall's harms.
    CLOSED = 'closed'
    REFUSED = 'refused'
    STALE = 'stale'
    TABLE_FULL = 'table-full'


@dataclasses.dataclass(frozen=True)
class Problem:
    fault: Fault
    #: What was found, and how to mend it.
    detail: str
    #: The same for someone who has just run repair, where it advises that.
    after_repair: str = ''

    def __str__(self) -> str:
        return f'{self.fault.value}: {self.detail}'

    def unmended(self) -> str:
        return f'{self.fault.value}: {self.after_repair or self.detail}'


@dataclasses.dataclass(frozen=True)
class Port:
    now: observed.Observed
    problems: tuple[Problem, ...]

    def has(self, *faults: Fault) -> bool:
        return any(problem.fault in faults for problem in self.problems)


@dataclasses.dataclass(frozen=True)
class Subport:
    """Its problems are not its parent's, and no repair is tried for them."""

    now: survey.Subport
    problems: tuple[Problem, ...]

    @property
    def may_be_open(self) -> bool:
        faults = (Fault.UNFILTERED, Fault.UNKNOWN)
        return any(problem.fault in faults for problem in self.problems)


@dataclasses.dataclass(frozen=True)
class Status:
    ports: tuple[Port, ...]
    firewall: view.View
    subports: tuple[Subport, ...] = ()


def read(
    host: host_.Host,
    port_ids: Sequence[str] = (),
    instance_ids: Sequence[str] = (),
) -> Status:
    """Look at the ports of these ids and instances, or else at all."""
    with futures.ThreadPoolExecutor(1) as pool:
        # Other processes do most of this, so the two can overlap.
        pending = pool.submit(host.firewall.read)
        everything = survey.with_subports(host)
        found = survey.select(everything, port_ids, instance_ids)
        firewall = pending.result()
    busy = locks.held()
    ports, subports = [], []
    for now in found:
        if isinstance(now, survey.Subport):
            subports.append(_subport(now, firewall))
            continue
        # These stand in the way of no conversion, or a tenant could stop one.
        harms = firewall.judge(now.port.in_firewall).harms if now.row else ()
        seen = [*problems(now, firewall, now.port.qvb in busy)]
        ports.append(Port(now, (*seen, *_of_harms(harms))))
    return Status(tuple(ports), firewall, tuple(subports))


def host_keeps_veths(
    host: host_.Host, found: Status
) -> suitability.Reason | None:
    """Return why no port of this host may have an internal port, if so."""
    if cause := found.firewall.blind_because:
        return suitability.unseen(cause)
    if presence.is_present(presence.DRIVER) and not isolation.is_loaded():
        return suitability.not_isolated("see nova-compute's log")
    bridge = integration_bridge([port.now for port in found.ports])
    return suitability.of_host(host, bridge)


def integration_bridge(ports: Sequence[observed.Observed]) -> str | None:
    plain = (now for now in ports if now.row and not now.port.is_trunk_parent)
    return next((now.port.ovs_bridge for now in plain), None)


def problems(
    now: observed.Observed, firewall: view.View, is_busy: bool = False
) -> Iterator[Problem]:
    """``is_busy`` says that another process holds the port's lock."""
    if now.conflicts:
        yield Problem(Fault.MISWIRED, '; '.join(now.conflicts))
    wanted = now.as_wanted()
    if wanted is None or now.is_orphan:
        yield from _of_remains(now, has_row=wanted is not None)
        return
    if is_busy and (now.converting_to or now.has_probe):
        yield Problem(Fault.HALF_CONVERTED, 'a conversion is running now')
    elif now.converting_to:
        yield Problem(
            Fault.HALF_CONVERTED,
            f'run "internalport convert --to {now.converting_to} --port '
            f'{now.port.port_id}" to finish',
        )
    elif now.has_probe:
        yield Problem(
            Fault.HALF_CONVERTED,
            f'a conversion stopped before it began. Run {_REPAIR}, or the '
            'same "internalport convert" again',
            'a conversion stopped before it began',
        )
    elif todo := plan.wire(now, wanted):
        listed = ', '.join(step.text for step in todo)
        yield Problem(
            Fault.MISWIRED,
            f'run {_REPAIR}, which will {listed}',
            f'it remains to {listed}',
        )
    yield from _of_verdict(
        firewall.judge(now.port.in_firewall), bool(firewall.bypassed_because)
    )
    if now.kind is identity.Kind.INTERNAL and now.is_limited_by_tc:
        yield Problem(
            Fault.WRONG_DIRECTION,
            'its bandwidth limit acts the wrong way round. If nova-compute '
            'does not make its link a veth, run "internalport convert --to '
            f'veth --port {now.port.port_id}"',
        )


def _subport(now: survey.Subport, firewall: view.View) -> Subport:
    found = firewall.judge_subport(now.parent.port.in_firewall, now.wired)
    advice = found.advice or f'See its parent, {now.parent.port.port_id}'
    seen = _of_verdict(dataclasses.replace(found, advice=advice))
    return Subport(now, (*seen, *_of_harms(found.harms)))


def _of_harms(harms: Iterable[tuple[verdict.Harm, str]]) -> list[Problem]:
    return [Problem(Fault(harm.value), why) for harm, why in harms]


def _of_remains(now: observed.Observed, has_row: bool) -> Iterator[Problem]:
    if now.is_abandoned:
        found = 'its instance is no longer on this host'
        yield Problem(
            Fault.ORPHANED,
            f'{found}. Run {_REMOVE_ORPHANS}',
            f'{found}, and it goes only with --remove-orphans',
        )
    elif has_row:
        found = (
            'only its row is left. If its instance is on this host, restart '
            'nova-compute. If not,'
        )
        yield Problem(
            Fault.ORPHANED,
            f'{found} run {_REMOVE_ORPHANS}',
            f'{found} it goes only with --remove-orphans',
        )
    elif not now.is_absent:
        yield Problem(
            Fault.ORPHANED,
            'no row in OVSDB says whose it is. If its instance is on this '
            'host, restart nova-compute',
        )
    elif now.has_scaffold:
        yield Problem(
            Fault.HALF_CONVERTED,
            f'the port is gone, and {_REPAIR} removes what its conversion '
            'left',
            'the port is gone, but not all that its conversion left',
        )


def _of_verdict(
    found: verdict.Verdict, is_bypassed: bool = False
) -> Iterator[Problem]:
    if found.filtering is verdict.Filtering.UNKNOWN:
        yield Problem(Fault.UNKNOWN, found.reason)
    elif found.filtering is verdict.Filtering.OPEN:
        if is_bypassed:
            yield Problem(Fault.UNFILTERED, found.reason)
        else:
            yield _advised(Fault.UNFILTERED, found.reason, 'Run', found.advice)
    elif not found.has_rules:
        reason = (
            "no rules of Neutron's take its IPv4 or its IPv6 packets, so "
            'those are dropped'
        )
        yield _advised(
            Fault.BLOCKED, reason, 'If that lasts, run', found.advice
        )


def _advised(fault: Fault, reason: str, run: str, advice: str) -> Problem:
    if advice:
        return Problem(fault, f'{reason}. {advice}')
    return Problem(
        fault,
        f'{reason}. {run} {_REPAIR}',
        f"{reason}. See the log of Neutron's agent",
    )
