# SPDX-License-Identifier: Apache-2.0
"""What each hybrid port is, and what is wrong with it."""

from collections.abc import Iterator
from concurrent import futures
import dataclasses
import enum

from os_vif_internalport.host import host as host_
from os_vif_internalport.host import iptables
from os_vif_internalport.wiring import identity
from os_vif_internalport.wiring import observed
from os_vif_internalport.wiring import plan
from os_vif_internalport.wiring import survey


class Fault(enum.StrEnum):
    MISWIRED = 'miswired'
    ORPHANED = 'orphaned'
    HALF_CONVERTED = 'half-converted'
    UNFILTERED = 'unfiltered'
    WRONG_DIRECTION = 'wrong-direction'


@dataclasses.dataclass(frozen=True)
class Problem:
    fault: Fault
    #: What was found, and how to mend it.
    detail: str

    def __str__(self) -> str:
        return f'{self.fault}: {self.detail}'


@dataclasses.dataclass(frozen=True)
class Port:
    now: observed.Observed
    problems: tuple[Problem, ...]


@dataclasses.dataclass(frozen=True)
class Status:
    ports: tuple[Port, ...]
    firewall: iptables.Firewall


def read(host: host_.Host) -> Status:
    with futures.ThreadPoolExecutor(1) as pool:
        # Another process does this, so the two can overlap.
        pending = pool.submit(iptables.read)
        found = survey.survey(host)
        firewall = pending.result()
    return Status(
        tuple(Port(now, tuple(problems(now, firewall))) for now in found),
        firewall,
    )


def problems(
    now: observed.Observed, firewall: iptables.Firewall
) -> Iterator[Problem]:
    if now.conflicts:
        yield Problem(Fault.MISWIRED, '; '.join(now.conflicts))
    wanted = now.as_wanted()
    if wanted is None:
        if now.is_absent and now.has_scaffold:
            yield Problem(
                Fault.HALF_CONVERTED,
                'the port is gone, and "internalport convert" removes what '
                'its conversion left',
            )
        elif not now.is_absent:
            yield Problem(
                Fault.ORPHANED,
                'no row in OVSDB says whose it is. If its instance is on this '
                'host, restart nova-compute',
            )
        return
    if now.is_orphan:
        yield Problem(
            Fault.ORPHANED,
            'only its row is left. If its instance is on this host, restart '
            'nova-compute. If not, run "internalport repair --remove-orphans"',
        )
        return
    if now.converting_to:
        yield Problem(
            Fault.HALF_CONVERTED,
            f'run "internalport convert --to {now.converting_to} --port '
            f'{now.port.port_id}" to finish',
        )
    elif now.has_probe:
        yield Problem(
            Fault.HALF_CONVERTED,
            'a conversion stopped before it began. Run it again',
        )
    elif todo := plan.wire(now, wanted):
        yield Problem(
            Fault.MISWIRED,
            'run "internalport repair", which will '
            + ', '.join(step.text for step in todo),
        )
    if firewall.lacks_rules_for(now.port.tap):
        yield Problem(
            Fault.UNFILTERED,
            'it has no rules in iptables. Run "internalport repair"',
        )
    if now.kind is identity.Kind.INTERNAL and now.is_limited_by_tc:
        yield Problem(
            Fault.WRONG_DIRECTION,
            'its bandwidth limit acts the wrong way round. '
            + use_meters(now.port.qvb),
        )


def use_meters(row_name: str) -> str:
    # With meters on, the agent no longer clears the policing that it set.
    return (
        "Set [OVS] qos_meter_bandwidth = true, restart Neutron's agent, and "
        f'run "ovs-vsctl set Interface {row_name} ingress_policing_rate=0"'
    )
