# SPDX-License-Identifier: Apache-2.0

"""The one figure that a run of a traffic tool comes to."""

import dataclasses
import math

from os_vif_internalport.bench.results import model


class MeasurementError(Exception):
    """A run failed, was cut off, or claims what cannot be."""


@dataclasses.dataclass(frozen=True)
class Reading:
    """What was received, in the measure's unit."""

    measure: model.Measure
    value: float
    tool: str
    note: str = ''

    def __post_init__(self) -> None:
        if self.value == 0:
            raise MeasurementError('nothing was received')
        if not (math.isfinite(self.value) and self.value > 0):
            raise MeasurementError(
                f'impossible figure: {self.value:g} {self.measure.unit}'
            )


def check_loss(lost: float, total: float, percent: float) -> None:
    if not (0 <= lost <= total and 0 <= percent <= 100):
        raise MeasurementError(
            f'impossible loss: {lost:.0f} of {total:.0f} packets '
            f'({percent:g}%)'
        )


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


def sender_only() -> MeasurementError:
    return MeasurementError(
        'says what was sent but not what was received: use the output of '
        'the other end'
    )
