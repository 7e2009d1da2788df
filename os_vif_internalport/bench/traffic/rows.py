# SPDX-License-Identifier: Apache-2.0

"""The table rows that iperf 2 and iperf3 have in common."""

from collections.abc import Sequence
import dataclasses
import re

from os_vif_internalport.bench.results import model
from os_vif_internalport.bench.traffic import reading

SUM = 'SUM'

_NUMBER = r'-?(?:\d{1,20}(?:\.\d{1,20})?(?:e[-+]\d\d)?|nan|inf)'
_ROW = re.compile(
    rf'\[\s*\*?(?P<stream>\d+|SUM)(?:-\d+)?\]'
    rf'(?:\[(?P<direction>[RT]X-[CS])\])?\s+'
    rf'(?P<start>{_NUMBER})\s*-\s*(?P<end>{_NUMBER})\s+sec\s+'
    rf'(?P<size>{_NUMBER})\s+(?P<size_prefix>[KMGT]?)Bytes\s+'
    rf'(?P<rate>{_NUMBER})\s+(?P<prefix>[KMGT]?)(?P<unit>bits|Bytes)/sec'
    rf'(?P<rest>.*)'
)
_LOSS = re.compile(rf'(?<!\S)({_NUMBER})/\s*({_NUMBER})\s+\(\s*{_NUMBER}%\)')


@dataclasses.dataclass(frozen=True)
class Loss:
    """A row's UDP counts. ``total`` includes the lost packets."""

    lost: float
    total: float


@dataclasses.dataclass(frozen=True)
class Row:
    """One stream, or their sum, over an interval or the whole run."""

    stream: str
    start_s: float
    end_s: float
    size_bytes: float
    bit_s: float
    loss: Loss | None = None
    role: str = ''
    #: In iperf3's --bidir, such as TX-C for what the client sends.
    direction: str = ''

    @property
    def seconds(self) -> float:
        return self.end_s - self.start_s


def find(text: str) -> list[Row]:
    return [_row(match) for match in _ROW.finditer(text)]


def _row(match: re.Match[str]) -> Row:
    if match['unit'] == 'bits':
        bit_s = _scale(match['rate'], match['prefix'], 1000)
    else:
        bit_s = _scale(match['rate'], match['prefix'], 1024) * 8
    loss = _LOSS.search(match['rest'])
    role = re.search('sender|receiver', match['rest'])
    return Row(
        stream=match['stream'],
        start_s=float(match['start']),
        end_s=float(match['end']),
        size_bytes=_scale(match['size'], match['size_prefix'], 1024),
        bit_s=bit_s,
        loss=Loss(*map(float, loss.groups())) if loss else None,
        role=role[0] if role else '',
        direction=match['direction'] or '',
    )


def _scale(number: str, prefix: str, base: int) -> float:
    return float(float(number) * base ** ' KMGT'.index(prefix or ' '))


def mbit_s(totals: Sequence[Row]) -> float:
    """Add up TCP streams that ran side by side."""
    for row in totals:
        if row.size_bytes and not row.bit_s:
            raise reading.MeasurementError(
                'the rate is rounded to zero: use a smaller --format'
            )
        # A large --format rounds the size to zero before it does the rate.
        if row.size_bytes or not row.bit_s > 0 or not row.seconds > 0:
            reading.check_rate(row.bit_s, row.size_bytes, row.seconds)
    # A stream that outlasts the others has the link to itself by then.
    longest = max(row.seconds for row in totals)
    return sum(row.bit_s * (row.seconds / longest) for row in totals) / 1e6


def arrived(row: Row) -> float:
    if not row.loss:
        raise reading.MeasurementError('cut off: no count of lost packets')
    return reading.arrived(row.loss.lost, row.loss.total)


def packets_s(totals: Sequence[Row]) -> float:
    """Add up UDP streams that ran side by side, less what they lost."""
    return sum(reading.per_second(arrived(r), r.seconds) for r in totals)


def datagram_bytes(size_bytes: float, count: float) -> str:
    """Work it out from a size that iperf has rounded to three digits."""
    if not (size_bytes > 0 and count > 0):
        return ''
    return f'{model.ABOUT}{size_bytes / count:.0f}'
