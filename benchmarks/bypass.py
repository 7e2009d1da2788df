# SPDX-License-Identifier: Apache-2.0
"""The bypass over Neutron's native firewall, on four paths.

"frames" is what the hosts alone spend on a frame between two real taps.
"guests" is what two guests get. --quick is frames alone, beside no other
ports, on the first path.
"""

import argparse
from collections.abc import Iterator
from collections.abc import Mapping
from collections.abc import Sequence
import contextlib
import dataclasses

from benchmarks.harness import figures
from benchmarks.harness import frames
from benchmarks.harness import labs
from benchmarks.harness import rounds
from os_vif_internalport.bench.lab.network import cases
from os_vif_internalport.bench.lab.network import fabrics
from os_vif_internalport.bench.lab.network import guest
from os_vif_internalport.bench.lab.network import isolation
from os_vif_internalport.bench.lab.network import paths
from os_vif_internalport.bench.results import model
from os_vif_internalport.bench.traffic import senders
from os_vif_internalport.cmd import arguments

LAB = labs.INSTRUCTION_CLOCK
FLOOR, NATIVE, BPF, BYPASS = fabrics.FLOOR, 'native', 'bpf', 'bpf-bypass'
PARTS = ('frames', 'guests')
SIZES_BYTES = (64, 1500)

#: The most that a frame may cost, net of the floor, of the native firewall's.
NET_COST = 1 / 3
#: The least from guest to guest, over the native firewall.
GAINS = {
    fabrics.VM_TO_VM: {'udp': 1.15, 'tcp': 1.05},
    fabrics.ROUTED_TO_VM: {'udp': 2.0, 'tcp': 1.5},
    fabrics.VLAN_TO_VM: {'udp': 1.25, 'tcp': 1.15},
    fabrics.VXLAN_TO_VM: {'udp': 1.4, 'tcp': 1.2},
}
#: The least in their place, over the floor, where that is itself under them.
OF_THE_FLOOR = 0.95
#: The least rate of new connections, over BPF's without the bypass.
CONNECTIONS = 0.98
#: By how much IPv6 may miss each of those.
IPV6_MARGIN = 0.05

_FORGED = {False: '192.0.2.9', True: '2001:db8:4::9'}

Samples = Mapping[str, Sequence[float]]


@dataclasses.dataclass(frozen=True)
class Run:
    clouds: Mapping[str, paths.Cloud]
    rounds: int
    #: The share of its packets that OVS counted, each time that the bypass
    #: was measured since ``taken``.
    switched: list[float] = dataclasses.field(default_factory=list)

    @contextlib.contextmanager
    def counting(
        self, kind: str, ends: Sequence[paths.End], measure: str = 'udp'
    ) -> Iterator[None]:
        # Short connections are not meant to take it.
        if kind != BYPASS or measure == 'connections':
            yield
            return
        with paths.counting(ends) as shares:
            yield
        self.switched.append(max(shares))

    def taken(self, title: str) -> figures.Figure:
        """Return the proof that it was the bypass that was measured."""
        percents = [100 * share for share in self.switched]
        self.switched.clear()
        bound = figures.at_most(100 * paths.MAX_SWITCHED)
        return figures.median(f'{title}, through OVS', percents, '%', bound)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    for option, names in (
        ('--paths', fabrics.CLOUD_PATHS),
        ('--parts', PARTS),
    ):
        parser.add_argument(
            option,
            type=arguments.some_of(names),
            metavar='NAME,...',
            help=f'any of {", ".join(names)} (default: all)',
        )
    parser.add_argument(
        '--neighbours',
        type=arguments.at_least(0),
        metavar='N',
        help='other ports on each host (default: 200)',
    )
    parser.add_argument(
        '--rounds',
        type=arguments.at_least(2),
        default=3,
        help='(default: %(default)s)',
    )


def measure(args: argparse.Namespace) -> Iterator[figures.Figure]:
    chosen = args.paths or fabrics.CLOUD_PATHS[: 1 if args.quick else None]
    parts = args.parts or PARTS[: 1 if args.quick else None]
    of_taps, of_guests = (chosen if part in parts else () for part in PARTS)
    count = args.neighbours
    if count is None:
        count = 0 if args.quick else 200
    kinds = [BYPASS, NATIVE, FLOOR] + [BPF] * bool(of_guests)
    clouds = build(kinds, count, of_guests, tap_paths=of_taps)
    # On this clock an idle ovs-vswitchd takes a few percent of the CPU, which
    # the floor would otherwise be alone in having to itself.
    clouds[FLOOR] = dataclasses.replace(
        clouds[FLOOR], pids=clouds[BYPASS].pids
    )
    run = Run(clouds, args.rounds)
    for path in of_taps:
        for size_bytes in SIZES_BYTES:
            yield from _frames(run, path, size_bytes)
    for path in of_guests:
        for name in ('udp', 'tcp'):
            yield from _gain(run, path, name)
        yield from _connections(run, path)


def build(
    kinds: Sequence[str],
    neighbours: int,
    chosen: Sequence[str],
    kind: type[guest.Guest] = guest.Guest,
    tap_paths: Sequence[str] = (),
) -> dict[str, paths.Cloud]:
    return {
        each: paths.build(
            fabrics.named(FLOOR if each == FLOOR else f'{each}+{neighbours}'),
            *(chosen, kind, tap_paths),
        )
        for each in kinds
    }


def between_guests(
    run: Run, kinds: Sequence[str], path: str, name: str, seconds: int = 1
) -> Samples:
    method = model.Method(rounds=1, seconds=seconds, seed=0)
    [(case, test, _)] = fabrics.plan([FLOOR], [path], [name], method).steps
    bed = cases.TestBed(run.clouds)

    def sample(kind: str, number: int) -> float:
        with (
            bed.use(dataclasses.replace(case, name=kind), test) as pairs,
            run.counting(kind, run.clouds[kind].guests[path], name),
        ):
            [found] = senders.send(test, pairs)
        return found[test.flows[0].stat].value

    return rounds.paired(kinds, sample, run.rounds)


def _frames(run: Run, path: str, size_bytes: int) -> Iterator[figures.Figure]:
    def sample(kind: str, number: int) -> float:
        cloud = run.clouds[kind]
        with isolation.awake(cloud.pids):
            connection = frames.Connection(cloud.taps[path], size_bytes)
            with run.counting(kind, cloud.taps[path]):
                cost_us = connection.usual_cost_us()
            forged = connection.frame(0, _FORGED[path.endswith(fabrics.IPV6)])
            if connection.crosses(forged, 0, 1) != (kind == FLOOR):
                raise figures.CannotMeasureError(
                    f'{kind} is wrong about a forged address'
                )
        return cost_us

    title = f'{path} {size_bytes} B'
    costs = rounds.paired(run.clouds, sample, run.rounds)
    for kind, samples in costs.items():
        yield figures.median(f'{title}, {kind}', samples, 'us')
    yield run.taken(title)
    ours, native = (
        [a - b for a, b in zip(costs[kind], costs[FLOOR], strict=True)]
        for kind in (BYPASS, NATIVE)
    )
    yield rounds.ratio(
        f'{title}, cost over native, gross', costs[BYPASS], costs[NATIVE]
    )
    bound = figures.at_most(NET_COST * (1 + _margin(path)))
    yield rounds.ratio(f'{title}, cost over native, net', ours, native, bound)


def _gain(run: Run, path: str, name: str) -> Iterator[figures.Figure]:
    title, unit = f'{path} {name}', senders.MEASURES[name].measure.unit
    rates = between_guests(run, [*run.clouds], path, name)

    def over(
        kind: str, base: str, least: float | None = None
    ) -> figures.Figure:
        return rounds.ratio(
            f'{title}, {kind} over {base}',
            *(rates[kind], rates[base]),
            figures.at_least(least * (1 - _margin(path))) if least else None,
        )

    yield figures.median(f'{title}, {NATIVE}', rates[NATIVE], unit)
    yield over(BPF, NATIVE)
    yield (floor := over(FLOOR, NATIVE))
    yield run.taken(title)
    target = GAINS[path.removesuffix(fabrics.IPV6)][name]
    is_reachable = floor.value >= target * (1 - _margin(path))
    yield over(BYPASS, NATIVE, target if is_reachable else None)
    yield over(BYPASS, FLOOR, None if is_reachable else OF_THE_FLOOR)


def _connections(run: Run, path: str) -> Iterator[figures.Figure]:
    rates = between_guests(run, [BPF, BYPASS], path, 'connections')
    yield rounds.ratio(
        f'{path} connections, {BYPASS} over {BPF}',
        *(rates[BYPASS], rates[BPF]),
        figures.at_least(CONNECTIONS * (1 - _margin(path))),
    )


def _margin(path: str) -> float:
    return IPV6_MARGIN if path.endswith(fabrics.IPV6) else 0
