# SPDX-License-Identifier: Apache-2.0

"""Read the output of ping, from iputils or BusyBox."""

import re

from os_vif_internalport.bench.results import model
from os_vif_internalport.bench.traffic import reading

TOOL = 'ping'

_SIGNS = re.compile(
    r'^[ \t]*(?:PING |ping6?: )|packets transmitted|(?:icmp_| )seq=\d',
    re.MULTILINE,
)
_HEADING = re.compile(r'^[ \t]*PING ', re.MULTILINE)
_COMPLAINT = re.compile(r'^[ \t]*ping6?: (.+)', re.MULTILINE)
_COUNTS = re.compile(
    r'(?<!\S)(-?\d+) packets transmitted, (-?\d+) (?:packets )?received,'
    r'.{0,80}? (-?\d+(?:[.,]\d+)?)% packet loss'
)
_TIMES = re.compile(r'min/avg/max(?:/\w+)? = (\S+) ms')
_REPLY = re.compile(r'seq=(\d+) .*time=([\d.]+) ms$', re.MULTILINE)


def recognises(text: str) -> bool:
    return bool(_SIGNS.search(text))


def parse(text: str) -> reading.Reading:
    """Return the mean round trip."""
    summaries = _COUNTS.findall(text)
    if len(summaries) > 1 or len(_HEADING.findall(text)) > 1:
        raise reading.several_runs()
    if not summaries:
        if complaint := _COMPLAINT.search(text):
            raise reading.MeasurementError(f'ping failed: {complaint[1]}')
        raise reading.MeasurementError('cut off: ping has no statistics')
    sent, received, percent = map(_number, summaries[0])
    reading.check_loss(sent - received, sent, percent)
    if not received:
        raise reading.MeasurementError(
            f'no reply to {sent:.0f} pings: 100% loss'
        )
    note = f'{received:.0f} of {sent:.0f} answered'
    return reading.Reading(model.PING, _mean_ms(text), TOOL, note)


def loss_percent(text: str) -> float:
    """Return the loss of a run that ``parse`` accepts."""
    return _number(_COUNTS.findall(text)[0][2])


def replies(text: str) -> list[tuple[int, float]]:
    """Return each answered ping's number, from 0, and its round trip."""
    # iputils counts from 1 and BusyBox from 0, both in 16 bits.
    first = int('icmp_seq=' in text)
    found, number = [], 0
    for sequence, ms in _REPLY.findall(text):
        number += (int(sequence) - first - number + 2**15) % 2**16 - 2**15
        found.append((max(number, 0), float(ms)))
    return found


def _mean_ms(text: str) -> float:
    times = _TIMES.search(text)
    if not times:
        raise reading.MeasurementError('cut off: no round-trip times')
    try:
        least, mean, most = map(_number, times[1].split('/')[:3])
    except ValueError:
        raise reading.MeasurementError(f'damaged: {times[0]}') from None
    if not (0 <= least <= mean <= most and mean > 0):
        raise reading.MeasurementError(f'impossible times: {times[0]}')
    return mean


def _number(text: str) -> float:
    # ping follows the locale's decimal mark, and never groups digits.
    return float(text.replace(',', '.'))
