# SPDX-License-Identifier: Apache-2.0

"""Read the output of ping, from iputils, BusyBox, the BSDs or Windows."""

import re

from os_vif_internalport.bench.results import model
from os_vif_internalport.bench.traffic import reading

TOOL = 'ping'

_SIGNS = re.compile(
    r'^[ \t]*(?:PING6?[ (]|Pinging |ping6?: )|packets transmitted'
    r'|(?:icmp_| )seq=\d| TTL=\d|min/avg/max(?:/[\w-]+)? =',
    re.MULTILINE,
)
_HEADING = re.compile(r'^[ \t]*(?:PING6?[ (]|Pinging ).*', re.MULTILINE)
_SIZE = re.compile(r'(\d+)(?:\(\d+\))? (?:data )?bytes', re.IGNORECASE)
_COMPLAINT = re.compile(r'^[ \t]*ping6?: (.+)', re.MULTILINE)
# The words are translated, but the order of the figures is not: sent,
# received, and then a percentage.
_COMMA = '[,，、]'
_WORDS = r'[^\d,，、\n]{0,40}?'
_COUNTS = re.compile(
    rf'(?<!\S)(-?\d+){_WORDS}{_COMMA}{_WORDS}(-?\d+){_WORDS}{_COMMA}'
    r'.{0,80}?\d+ ?%'
)
_TIMES = re.compile(r'min/avg/max(?:/[\w-]+)? = (\S+) ms')
# Windows translates its units and commas too, and writes in a code page that
# a short text does not give away. So these rest on digits and signs alone.
_NEXT = r'[^0-9=\n]{1,60}= ?([0-9]+)'
WINDOWS_COUNTS = re.compile(
    rf'= ?([0-9]+){_NEXT}{_NEXT}\s*\([^0-9=\n]{{0,40}}(?:[0-9]+ ?%|%[0-9]+)'
)
_UNIT = r' ?[^\s0-9]'
_WINDOWS_TIMES = re.compile(rf'= ?([0-9]+){_NEXT}{_NEXT}{_UNIT}')
_WINDOWS_REPLY = re.compile(rf'[=<][0-9]+{_UNIT}')
_REPLY = re.compile(r'seq=(\d+) .*=(\d+(?:[.,]\d+)?) ms$', re.MULTILINE)


def recognises(text: str) -> bool:
    return bool(_SIGNS.search(text) or WINDOWS_COUNTS.search(text))


def readings(text: str) -> list[reading.Reading]:
    return [parse(text)]


def parse(text: str) -> reading.Reading:
    """Return the mean round trip."""
    sent, received = _counts(text)
    if not received:
        raise reading.MeasurementError(
            f'no reply to {sent:.0f} pings: 100% loss'
        )
    size = _SIZE.search(''.join(_HEADING.findall(text)))
    return reading.Reading(
        model.PING,
        _mean_ms(text),
        TOOL,
        f'{received:.0f} of {sent:.0f} answered',
        reading.settings(ping_bytes=size and size[1]),
        loss_percent(text),
    )


def loss_percent(text: str) -> float:
    """Return the loss of a run that ``parse`` accepts."""
    sent, received = _counts(text)
    return 100 * (sent - received) / sent


def _counts(text: str) -> tuple[float, float]:
    summaries = WINDOWS_COUNTS.findall(text)
    summaries += _COUNTS.findall(WINDOWS_COUNTS.sub('', text))
    if len(summaries) > 1 or len(_HEADING.findall(text)) > 1:
        raise reading.several_runs()
    if not summaries:
        if complaint := _COMPLAINT.search(text):
            raise reading.MeasurementError(f'ping failed: {complaint[1]}')
        raise reading.MeasurementError('cut off: ping has no statistics')
    sent, received = map(float, summaries[0][:2])
    reading.check_loss(sent - received, sent)
    # Windows counts a router's "unreachable" as received. It has no time.
    if end := WINDOWS_COUNTS.search(text):
        log = list(filter(str.strip, text[: end.start()].splitlines()))
        timed = sum(bool(_WINDOWS_REPLY.search(line)) for line in log)
        # Times without a reply mean that only the summary was saved.
        if len(log) > sent + 2 and (timed or not _windows_times(text)):
            received = min(received, timed)
    return sent, received


def _windows_times(text: str) -> re.Match[str] | None:
    counts = WINDOWS_COUNTS.search(text)
    return _WINDOWS_TIMES.search(text, counts.end()) if counts else None


def replies(text: str) -> list[tuple[int, float]]:
    """Return each answered ping's number, from 0, and its round trip."""
    # iputils counts from 1 and BusyBox from 0, both in 16 bits.
    first = int('icmp_seq=' in text)
    found, number = [], 0
    for sequence, ms in _REPLY.findall(text):
        number += (int(sequence) - first - number + 2**15) % 2**16 - 2**15
        found.append((max(number, 0), _number(ms)))
    return found


def _mean_ms(text: str) -> float:
    times = _TIMES.search(text) or _windows_times(text)
    if not times:
        raise reading.MeasurementError('cut off: no round-trip times')
    try:
        if times.re is _TIMES:
            least, mean, most = map(_number, times[1].split('/')[:3])
        else:
            least, most, mean = map(_number, times.groups())
    except ValueError:
        raise reading.MeasurementError(f'damaged: {times[0]}') from None
    if times.re is _WINDOWS_TIMES and not mean:
        raise reading.MeasurementError(
            'the mean is under 1 ms, which Windows rounds to 0: ping from '
            'the other end'
        )
    if not (0 <= least <= mean <= most and mean > 0):
        raise reading.MeasurementError(f'impossible times: {times[0]}')
    return mean


def _number(text: str) -> float:
    # ping follows the locale's decimal mark, and never groups digits.
    return float(text.replace(',', '.'))
