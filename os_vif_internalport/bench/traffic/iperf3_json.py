# SPDX-License-Identifier: Apache-2.0

"""Read the output of ``iperf3 --json``."""

import dataclasses
import json
import re
from typing import Any

from os_vif_internalport.bench.results import model
from os_vif_internalport.bench.traffic import reading

TOOL = 'iperf3'

# Warnings may stand before and after the document.
_OPENING = re.compile(r'^[ \t]*\{\s*"', re.MULTILINE)


def recognises(text: str) -> bool:
    return bool(_OPENING.search(text))


def parse(text: str) -> reading.Reading:
    run = _document(text)
    if 'error' in run:
        raise reading.MeasurementError(f'iperf3 failed: {run["error"]}')
    if 'event' in run or 'start' not in run:
        raise reading.MeasurementError('not the output of iperf3 --json')
    if not run.get('end'):
        raise reading.MeasurementError('cut off: the run has no summary')
    try:
        return _summary(run['start'], run['end'])
    except KeyError as exc:
        raise reading.MeasurementError(f'damaged: {exc} is missing') from exc
    except (TypeError, AttributeError, OverflowError) as exc:
        raise reading.MeasurementError(f'damaged: {exc}') from exc


@dataclasses.dataclass(frozen=True)
class Course:
    """A run as its client saw it. Rates are in Mbit/s, or packets a second."""

    rates: tuple[model.Point, ...]
    retransmits: tuple[model.Point, ...]
    loss_percent: float
    jitter_ms: float


def course(text: str) -> Course:
    """Read the intervals of a run that ``parse`` has accepted."""
    run = _document(text)
    sums = [each['sum'] for each in run['intervals']]
    sums = [each for each in sums if not each.get('omitted')]
    # A run may end with a sliver of an interval, whose rate is chance.
    longest = max((each['seconds'] for each in sums), default=0)
    sums = [each for each in sums if each['seconds'] > longest / 10]
    total = run['end'].get('sum', {})
    return Course(
        rates=tuple(model.Point(each['end'], _rate(each)) for each in sums),
        retransmits=tuple(
            model.Point(each['end'], each['retransmits'])
            for each in sums
            if 'retransmits' in each
        ),
        loss_percent=_loss_percent(run['end']),
        jitter_ms=total.get('jitter_ms', 0),
    )


def _rate(interval: Any) -> float:
    if 'packets' in interval:
        return float(interval['packets'] / interval['seconds'])
    return float(interval['bits_per_second'] / 1e6)


def _loss_percent(end: Any) -> float:
    """iperf3's own figure misses what was lost after the last arrival."""
    own = float(end.get('sum', {}).get('lost_percent', 0))
    sent = end.get('sum_sent', {}).get('bytes')
    if not (sent and 'sum' in end):
        return own
    return max(own, float(100 * (1 - end['sum_received']['bytes'] / sent)))


def _document(text: str) -> dict[str, Any]:
    opening = _OPENING.search(text)
    if not opening:
        raise reading.MeasurementError(
            f'iperf3 failed: {text.strip()[-300:] or "no output"}'
        )
    try:
        run, end = json.JSONDecoder().raw_decode(
            text, text.index('{', opening.start())
        )
    except (ValueError, RecursionError) as exc:
        raise reading.MeasurementError(
            f'the JSON is cut off or damaged: {exc}'
        ) from exc
    # A server that is stopped after its run adds a document with no test.
    if 'start' in run and '"test_start"' in text[end:]:
        raise reading.several_runs()
    return dict(run)


def _summary(start: Any, end: Any) -> reading.Reading:
    test = start['test_start']
    if test.get('bidir') or any('bidir' in key for key in end):
        raise reading.bidirectional()
    if 'accepted_connection' in start and test.get('reverse'):
        raise reading.sender_only()
    if test['protocol'] == 'UDP':
        return _udp(end, _number(test, 'blksize'))
    if test['protocol'] != 'TCP':
        raise reading.MeasurementError(
            f'only TCP and UDP are read, not {test["protocol"]}'
        )
    received = end['sum_received']
    bit_s = _number(received, 'bits_per_second')
    reading.check_rate(
        bit_s, _number(received, 'bytes'), _number(received, 'seconds')
    )
    return reading.Reading(model.TCP, bit_s / 1e6, TOOL)


def _udp(end: Any, datagram_bytes: float) -> reading.Reading:
    for key in ('sum', 'sum_received'):
        if key in end:
            reading.check_loss(
                _number(end[key], 'lost_packets'),
                _number(end[key], 'packets'),
                _number(end[key], 'lost_percent'),
            )
    if datagram_bytes <= 0:
        raise reading.MeasurementError('impossible datagram size')
    if 'sum_received' in end:
        # The packet counts include the lost ones, and in some releases the
        # omitted ones. The receiver's bytes include neither.
        total = end['sum_received']
        packets = _number(total, 'bytes') / datagram_bytes
    else:
        # Older releases have one summary for both ends.
        total = end['sum']
        packets = _number(total, 'packets') - _number(total, 'lost_packets')
    rate = reading.per_second(packets, _number(total, 'seconds'))
    note = f'{datagram_bytes:g}-byte datagrams'
    return reading.Reading(model.UDP, rate, TOOL, note)


def _number(section: Any, key: str) -> float:
    # iperf3 writes NaN as null.
    if type(section[key]) not in (int, float):
        raise reading.MeasurementError(f'impossible: {key} is not a number')
    return float(section[key])
