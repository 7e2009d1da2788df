# SPDX-License-Identifier: Apache-2.0

"""What a benchmark found.

The field names are the keys of ``result.json``. Never rename or remove one,
and give each new one a default, so that older files still open.
"""

import dataclasses
import datetime
import math


def _require_positive(name: str, value: float) -> None:
    if not (math.isfinite(value) and value > 0):
        raise ValueError(f'{name} must be finite and above 0, not {value}')


def _require_amount(name: str, value: float) -> None:
    if not (math.isfinite(value) and value >= 0):
        raise ValueError(
            f'{name} must be finite and not negative, not {value}'
        )


@dataclasses.dataclass(frozen=True)
class Measure:
    """A kind of figure. It describes itself, so a reader needs no list."""

    name: str
    unit: str
    higher_is_better: bool


TCP = Measure('tcp', 'Mbit/s', higher_is_better=True)
UDP = Measure('udp', 'packets/s', higher_is_better=True)
PING = Measure('ping', 'ms', higher_is_better=False)
CONNECTIONS = Measure('connections', 'connections/s', higher_is_better=True)
FAILURES = Measure('failures', '%', higher_is_better=False)
MEASURES = (TCP, UDP, PING)

UDP_SENT = Measure('udp-sent', 'packets/s', higher_is_better=True)
RETRANSMITS = Measure('retransmits', 'per interval', higher_is_better=False)
LOSS = Measure('loss', '%', higher_is_better=False)
JITTER = Measure('jitter', 'ms', higher_is_better=False)
PING_LOSS = Measure('ping-loss', '%', higher_is_better=False)
#: They explain a test's figure, but are no verdict: a faster sender that
#: floods a link loses more.
SIDE_FIGURES = (UDP_SENT, RETRANSMITS, LOSS, JITTER, PING_LOSS)


@dataclasses.dataclass(frozen=True)
class Cell:
    """One thing to measure, such as TCP from VM to VM over a veth."""

    case: str
    path: str
    measure: Measure
    #: How many pairs, or clients of an API, are at work at once.
    concurrency: int = 1

    def __post_init__(self) -> None:
        _require_positive('concurrency', self.concurrency)


@dataclasses.dataclass(frozen=True)
class Point:
    """The figure of the interval that ended at ``time_s``."""

    time_s: float
    value: float

    def __post_init__(self) -> None:
        _require_amount('time_s', self.time_s)
        _require_amount('value', self.value)


@dataclasses.dataclass(frozen=True)
class Sample:
    """One figure, in its measure's unit. Rounds count from 1."""

    round: int
    value: float
    trace: tuple[Point, ...] = ()
    #: Each pair's own figure, where several ran at once.
    pairs: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        _require_positive('round', self.round)
        # Zero is valid here for the sake of measures such as a failure
        # rate. The traffic tools' readers refuse it for theirs.
        for value in (self.value, *self.pairs):
            _require_amount('value', value)


@dataclasses.dataclass(frozen=True)
class Percentile:
    """``percent`` of the single round trips took ``value`` or less."""

    percent: float
    value: float

    def __post_init__(self) -> None:
        _require_amount('value', self.value)
        if not 0 <= self.percent <= 100:
            raise ValueError('percent must lie between 0 and 100')


@dataclasses.dataclass(frozen=True)
class Source:
    """Where an imported figure came from."""

    file: str
    tool: str
    note: str = ''


@dataclasses.dataclass(frozen=True)
class Series:
    """The raw samples of one cell."""

    cell: Cell
    samples: tuple[Sample, ...]
    source: Source | None = None
    #: Of a latency, over all rounds and pairs.
    distribution: tuple[Percentile, ...] = ()

    def __post_init__(self) -> None:
        if not self.samples:
            raise ValueError('a series needs at least one sample')
        if len({s.round for s in self.samples}) < len(self.samples):
            raise ValueError('a round appears twice')


@dataclasses.dataclass(frozen=True)
class Ratio:
    """``cell`` over ``baseline``, from the rounds that measured both."""

    cell: Cell
    baseline: Cell
    value: float
    low: float
    high: float
    rounds: int
    confidence: float

    def __post_init__(self) -> None:
        _require_positive('low', self.low)
        _require_positive('high', self.high)
        if not self.low <= self.value <= self.high:
            raise ValueError('the interval does not hold the ratio')
        if self.rounds < 2:
            raise ValueError('an interval needs at least 2 rounds')
        if not 0 < self.confidence < 1:
            raise ValueError('confidence must lie between 0 and 1')


@dataclasses.dataclass(frozen=True)
class Method:
    """How the samples were taken."""

    rounds: int
    seconds: float
    seed: int

    def __post_init__(self) -> None:
        _require_positive('rounds', self.rounds)
        _require_positive('seconds', self.seconds)


@dataclasses.dataclass(frozen=True)
class Offload:
    """One offload of one device, under the name that ethtool gives it."""

    device: str
    feature: str
    enabled: bool


@dataclasses.dataclass(frozen=True)
class HostFacts:
    """The setting without which the figures cannot be compared."""

    kernel: str
    ovs: str
    datapath: str  # 'kernel' or 'userspace'
    clock: str  # 'wall' or 'instruction'
    mtu_bytes: int
    offloads: tuple[Offload, ...] = ()
    cpus: int | None = None


#: Stands before a setting's number that was worked out from rounded ones.
ABOUT = '~'


@dataclasses.dataclass(frozen=True)
class Setting:
    """A version, an option, or a case's place on one axis of a matrix."""

    name: str
    value: str


def is_same_value(first: str | None, second: str | None) -> bool:
    """Compare two values of a setting, allowing for their rounding."""
    values = first or '', second or ''
    numbers = [value.removeprefix(ABOUT) for value in values]
    if ABOUT in ''.join(values) and all(map(str.isdecimal, numbers)):
        return math.isclose(*map(float, numbers), rel_tol=0.015)
    return first == second


@dataclasses.dataclass(frozen=True)
class Case:
    """What the name of a case stands for."""

    name: str
    settings: tuple[Setting, ...]


@dataclasses.dataclass(frozen=True)
class Check:
    """The verdict of an SLA on a ``subject``, with the figures behind it."""

    subject: str
    rule: str
    passed: bool
    detail: str
    #: The same in plain words, for a reader who has not seen the rule.
    summary: str = ''
    #: It failed, but might pass with a narrower interval.
    is_too_noisy: bool = False


@dataclasses.dataclass(frozen=True)
class Change:
    """One cell in two results: new over old, where that can be said."""

    cell: Cell
    outcome: str
    is_regression: bool
    old: float | None = None
    new: float | None = None
    ratio: float | None = None
    low: float | None = None
    high: float | None = None

    def __post_init__(self) -> None:
        for name in ('old', 'new', 'ratio', 'low', 'high'):
            _require_amount(name, getattr(self, name) or 0)


@dataclasses.dataclass(frozen=True)
class Difference:
    """A setting that two results do not share. None is "not recorded"."""

    name: str
    old: str | None
    new: str | None


@dataclasses.dataclass(frozen=True)
class Comparison:
    old: str
    new: str
    threshold: float
    #: That all the intervals hold at once.
    confidence: float
    changes: tuple[Change, ...]
    differences: tuple[Difference, ...]

    def __post_init__(self) -> None:
        _require_amount('threshold', self.threshold)
        _require_positive('confidence', self.confidence)


def now() -> datetime.datetime:
    return datetime.datetime.now(datetime.UTC).replace(microsecond=0)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Result:
    """One run. Imported figures have neither a method nor a host."""

    command: str
    created: datetime.datetime = dataclasses.field(default_factory=now)
    partial: bool = False
    method: Method | None = None
    host: HostFacts | None = None
    series: tuple[Series, ...]
    ratios: tuple[Ratio, ...] = ()
    title: str = ''
    description: str = ''
    notes: tuple[str, ...] = ()
    cases: tuple[Case, ...] = ()
    checks: tuple[Check, ...] = ()
    settings: tuple[Setting, ...] = ()
    comparison: Comparison | None = None

    @property
    def has_failed(self) -> bool:
        changes = self.comparison.changes if self.comparison else ()
        return any(change.is_regression for change in changes) or not all(
            check.passed for check in self.checks
        )

    @property
    def conditions(self) -> dict[str, str]:
        """Return the clock and the datapath, as far as they are known."""
        if self.host:
            return {'clock': self.host.clock, 'datapath': self.host.datapath}
        # Imported figures come from real machines.
        found = {'clock': 'wall'}
        for setting in self.settings:
            if setting.name.endswith('neutron.ovs.datapath_type'):
                is_user = setting.value == 'netdev'
                found['datapath'] = 'userspace' if is_user else 'kernel'
            elif self.comparison and setting.name in ('clock', 'datapath'):
                found[setting.name] = setting.value
        return found

    def __post_init__(self) -> None:
        if self.created.utcoffset() is None:
            raise ValueError('created needs a time zone')
        cells = {series.cell for series in self.series}
        if len(cells) < len(self.series):
            raise ValueError('a cell has two series')
        if any({r.cell, r.baseline} - cells for r in self.ratios):
            raise ValueError('a ratio names a cell that has no series')
