# SPDX-License-Identifier: Apache-2.0
"""The traffic that a pair is asked to send, and the figures that it gives."""

import dataclasses

from os_vif_internalport.bench.results import model

#: The figures that explain a flow's own, by their names in SLAs.
SIDE_FIGURES = {
    'packets': model.UDP_SENT,
    'retransmits': model.RETRANSMITS,
    'loss': model.LOSS,
    'jitter': model.JITTER,
    'ping_loss': model.PING_LOSS,
}
#: The stats that have single round trips, in ms.
ROUND_TRIPS = ('ping_icmp', 'round_trip')


@dataclasses.dataclass(frozen=True)
class Flow:
    """One run of one sender. SLAs know its figure as ``stat``."""

    sender: str
    stat: str
    measure: model.Measure
    arguments: tuple[str, ...] = ()
    #: The other figures of the sender's that are kept.
    sides: tuple[str, ...] = ()

    @property
    def measures(self) -> dict[str, model.Measure]:
        """The stats that a result keeps as series."""
        sides = {s: SIDE_FIGURES[s] for s in self.sides if s in SIDE_FIGURES}
        return {self.stat: self.measure, **sides}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Load:
    """Flows that each pair runs at once, to its server or to ``host``."""

    flows: tuple[Flow, ...]
    seconds: int
    #: With 0, no figure is kept interval by interval.
    interval_s: float = 0
    host: str | None = None

    def __post_init__(self) -> None:
        # iperf3 truncates --time, and takes the 0 that is left as "for ever".
        if self.seconds < 1 or self.seconds != int(self.seconds):
            raise ValueError(f'a test lasts whole seconds, not {self.seconds}')

    @property
    def stats(self) -> list[str]:
        return [s for flow in self.flows for s in (flow.stat, *flow.sides)]


@dataclasses.dataclass(frozen=True)
class Figure:
    """One stat of one pair in one run, with its intervals if it has any."""

    value: float
    trace: tuple[model.Point, ...] = ()
    #: Single round trips, whose extremes the intervals' means would hide.
    singles: tuple[float, ...] = ()
    #: A shell test's standard output and standard error.
    printed: tuple[str, ...] = ()


#: One pair's, by stat.
Figures = dict[str, Figure]
