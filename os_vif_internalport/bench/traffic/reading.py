# SPDX-License-Identifier: Apache-2.0

"""The figure that a run of a traffic tool comes to, in one direction."""

from collections.abc import Callable
from collections.abc import Sequence
import contextlib
import dataclasses
import math
from typing import TypeVar

from os_vif_internalport.bench.results import model

_Run = TypeVar('_Run')
_COUNTER_LIMIT = 2**31 - 1


class MeasurementError(Exception):
    """A run failed, was cut off, or claims what cannot be."""


class SenderOnlyError(MeasurementError):
    def __str__(self) -> str:
        return (
            'says what was sent but not what was received: use the output of '
            'the other end'
        )


@dataclasses.dataclass(frozen=True)
class Reading:
    """What was received, in the measure's unit."""

    measure: model.Measure
    value: float
    tool: str
    note: str = ''
    #: What it ran with, as far as the output says.
    settings: tuple[model.Setting, ...] = ()
    #: Of pings, whose mean leaves out the lost ones.
    loss_percent: float | None = None

    def __post_init__(self) -> None:
        if self.value == 0:
            raise MeasurementError('nothing was received')
        if not (math.isfinite(self.value) and self.value > 0):
            raise MeasurementError(
                f'impossible figure: {self.value:g} {self.measure.unit}'
            )


def settings(**values: object) -> tuple[model.Setting, ...]:
    """Leave out those that are unknown."""
    return tuple(model.Setting(k, str(v)) for k, v in values.items() if v)


def of_each(
    runs: Sequence[_Run], read: Callable[[_Run], list[Reading]]
) -> list[Reading]:
    """Read a log. One bad run spoils it, or failures would go unseen."""
    found = []
    for number, run in enumerate(runs, 1):
        try:
            found += read(run)
        except MeasurementError as exc:
            place = f'run {number} of {len(runs)}: ' * (len(runs) > 1)
            raise MeasurementError(f'{place}{exc}') from exc
    return found


def both_ways(read: Callable[[bool], Reading]) -> list[Reading]:
    """Read a bidirectional run. ``read`` is told if it is to the server."""
    found = []
    for name, is_to_server in (('upload', True), ('download', False)):
        with contextlib.suppress(SenderOnlyError):
            one = read(is_to_server)
            measure = dataclasses.replace(
                one.measure, name=f'{one.measure.name}-{name}'
            )
            found.append(dataclasses.replace(one, measure=measure))
    if not found:
        raise SenderOnlyError
    if len(found) == 1:
        note = 'only the other end has the other direction'
        return [dataclasses.replace(found[0], note=note)]
    return found


def check_loss(lost: float, total: float) -> None:
    if not 0 <= lost <= total:
        raise MeasurementError(
            f'impossible loss: {lost:.0f} of {total:.0f} packets'
        )


def arrived(lost: float, total: float) -> float:
    check_loss(lost, total)
    if total == _COUNTER_LIMIT:
        raise MeasurementError(
            f'impossible count: the packet counter stuck at {total:,.0f}. '
            'Measure for a shorter time'
        )
    return total - lost


def check_rate(bit_s: float, size_bytes: float, seconds: float) -> None:
    """Refuse a rate that the bytes and the time cannot have given."""
    implied = per_second(8 * size_bytes, seconds)
    # Wide enough for iperf's rounding, and yet a lost digit shows.
    if not implied / 2 <= bit_s <= implied * 2:
        raise MeasurementError(
            f'impossible or cut off: {size_bytes:g} bytes in {seconds:g} s '
            f'are not {bit_s:g} bit/s'
        )


def per_second(count: float, seconds: float) -> float:
    if not (math.isfinite(seconds) and seconds > 0):
        raise MeasurementError(f'impossible duration: {seconds:g} s')
    return count / seconds


def several_runs() -> MeasurementError:
    return MeasurementError(
        'holds more than one run: save each in a file of its own'
    )


def bidirectional() -> MeasurementError:
    return MeasurementError(
        'a bidirectional run has two figures: measure each direction alone'
    )
