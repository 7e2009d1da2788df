# SPDX-License-Identifier: Apache-2.0

"""Read the output of ``iperf3 --json`` and ``--json-stream``."""

from collections.abc import Iterator
import dataclasses
import functools
import json
import re
from typing import Any

from os_vif_internalport.bench.results import model
from os_vif_internalport.bench.traffic import iperf3_text
from os_vif_internalport.bench.traffic import reading

TOOL = 'iperf3'

# Warnings may stand before, between and after the documents.
_OPENING = re.compile(r'^[ \t]*(\{)\s*"', re.MULTILINE)
_ADJOINING = re.compile(r'\s*(\{)')
# Old releases print these as C does, which is not JSON.
_NOT_A_NUMBER = re.compile(r'(":\s*)-?(?:nan|inf)\b')
_REVERSE = '_bidir_reverse'

_Run = dict[str, Any]


def recognises(text: str) -> bool:
    return bool(_OPENING.search(text))


def readings(text: str) -> list[reading.Reading]:
    return reading.of_each(_runs(text), _run)


def parse(text: str) -> reading.Reading:
    """Read one run in one direction."""
    first, *others = readings(text)
    if others:
        raise reading.several_runs()
    return first


@dataclasses.dataclass(frozen=True)
class Course:
    """A run as its client saw it. Rates are in Mbit/s, or packets a second."""

    rates: tuple[model.Point, ...]
    retransmits: tuple[model.Point, ...]
    loss_percent: float
    jitter_ms: float


def course(text: str) -> Course:
    """Read the intervals of a run that ``parse`` has accepted."""
    [run] = _runs(text)
    sums = [each['sum'] for each in run['intervals']]
    sums = [each for each in sums if not each.get('omitted')]
    if sums and 'packets' not in sums[0] and sums[0]['end'] > 0:
        # After --omit, the first one's "seconds" can include omitted time.
        sums[0]['bits_per_second'] = 8 * sums[0]['bytes'] / sums[0]['end']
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
        loss_percent=_loss_percent(run) if total else 0,
        jitter_ms=total.get('jitter_ms', 0),
    )


def _rate(interval: Any) -> float:
    if 'packets' in interval:
        return float(interval['packets'] / interval['seconds'])
    return float(interval['bits_per_second'] / 1e6)


def _loss_percent(run: _Run) -> float:
    """iperf3's own figure counts --omit's loss, and misses that at the end."""
    end = run['end']
    if sent := end.get('sum_sent', {}).get('bytes'):
        share = end['sum_received']['bytes'] / sent
    elif run['start']['test_start'].get('reverse'):
        share = 1 - end['sum']['lost_packets'] / end['sum']['packets']
    else:
        [found] = _run(run)
        # The server's text gives its time to a hundredth of a second.
        count = round(found.value * round(end['sum']['seconds'], 2))
        share = count / end['sum']['packets']
    return max(0.0, float(100 * (1 - share)))


def _runs(text: str) -> list[_Run]:
    documents = list(_documents(_NOT_A_NUMBER.sub(r'\1null', text)))
    if not documents:
        raise reading.MeasurementError(
            f'iperf3 failed: {text.strip()[-300:] or "no output"}'
        )
    # --json-stream-full-output repeats the events as one document.
    runs = _gathered([d for d in documents if 'event' in d]) or documents
    # A server also logs its own end, and callers that began no test.
    tests = [run for run in runs if _has(run, 'test_start')]
    is_server = any(_has(run, 'accepted_connection') for run in tests)
    return tests if is_server else runs


def _has(run: _Run, key: str) -> bool:
    return isinstance(run.get('start'), dict) and key in run['start']


def _documents(text: str) -> Iterator[_Run]:
    decoder = json.JSONDecoder(object_pairs_hook=_object)
    at = 0
    while opening := _ADJOINING.match(text, at) or _OPENING.search(text, at):
        try:
            document, at = decoder.raw_decode(text, opening.start(1))
        except (ValueError, RecursionError) as exc:
            raise reading.MeasurementError(
                f'the JSON is cut off or damaged: {exc}'
            ) from exc
        yield document


def _object(pairs: list[tuple[str, Any]]) -> _Run:
    # Before 3.11, --bidir gives the sums of both directions the same keys.
    found: _Run = {}
    for key, value in pairs:
        found[key + _REVERSE * (key in found)] = value
    return found


def _gathered(events: list[_Run]) -> list[_Run]:
    runs: list[_Run] = []
    for event in events:
        name = str(event['event'])
        if not runs or name == 'start' or 'end' in runs[-1]:
            runs.append({'intervals': []})
        if name == 'interval':
            runs[-1]['intervals'].append(event.get('data'))
        else:
            runs[-1][name] = event.get('data')
    return runs


def _run(run: _Run) -> list[reading.Reading]:
    if 'error' in run:
        raise reading.MeasurementError(f'iperf3 failed: {run["error"]}')
    if 'start' not in run:
        raise reading.MeasurementError(
            'JSON, but not that of iperf3 or of Rally'
        )
    if not run.get('end'):
        raise reading.MeasurementError('cut off: the run has no summary')
    try:
        test = run['start']['test_start']
        if test.get('bidir') or any(_REVERSE in key for key in run['end']):
            return reading.both_ways(functools.partial(_one_way, run))
        return [_one_way(run, not test.get('reverse'))]
    except KeyError as exc:
        raise reading.MeasurementError(f'damaged: {exc} is missing') from exc
    except (TypeError, AttributeError, OverflowError) as exc:
        raise reading.MeasurementError(f'damaged: {exc}') from exc


def _one_way(run: _Run, is_to_server: bool) -> reading.Reading:
    start, end = run['start'], run['end']
    test = start['test_start']
    is_server = 'accepted_connection' in start
    if is_server and not is_to_server:
        raise reading.SenderOnlyError
    suffix = _REVERSE * (not is_to_server and not test.get('reverse'))
    peer = start.get('accepted_connection') or start.get('connecting_to', {})
    settings = reading.settings(
        peer=peer.get('host'),
        streams=test.get('num_streams'),
        reverse=bool(test.get('reverse')),
        target_bit_s=test.get('target_bitrate'),
    )
    if test['protocol'] == 'TCP':
        received = end[f'sum_received{suffix}']
        bit_s = _number(received, 'bits_per_second')
        reading.check_rate(
            bit_s, _number(received, 'bytes'), _number(received, 'seconds')
        )
        return reading.Reading(model.TCP, bit_s / 1e6, TOOL, '', settings)
    if test['protocol'] != 'UDP':
        raise reading.MeasurementError(
            f'only TCP and UDP are read, not {test["protocol"]}'
        )
    size = _number(test, 'blksize')
    if not size > 0:
        raise reading.MeasurementError('impossible datagram size')
    return reading.Reading(
        model.UDP,
        _packets_s(run, suffix, size, is_receiver=is_server == is_to_server),
        TOOL,
        f'{size:g}-byte datagrams',
        settings + reading.settings(datagram_bytes=f'{size:g}'),
    )


def _packets_s(
    run: _Run, suffix: str, datagram_bytes: float, is_receiver: bool
) -> float:
    both = run['end'][f'sum{suffix}']
    counts = _number(both, 'lost_packets'), _number(both, 'packets')
    if received := run['end'].get(f'sum_received{suffix}'):
        # With --omit, a client's count of the lost can pass its total.
        if not run['start']['test_start'].get('omit'):
            reading.check_loss(*counts)
        # The packet counts include the lost ones, and in some releases the
        # omitted ones. The receiver's bytes include neither.
        packets = _number(received, 'bytes') / datagram_bytes
        return reading.per_second(packets, _number(received, 'seconds'))
    # Before 3.11 there is one summary, with this end's count of packets.
    if is_receiver:
        packets = reading.arrived(*counts)
        return reading.per_second(packets, _number(both, 'seconds'))
    # With --get-server-output, the server's own account is there too.
    if account := run.get('server_output_json'):
        return _run(account)[0].value
    if account := run.get('server_output_text'):
        return iperf3_text.readings(account)[0].value
    raise reading.SenderOnlyError


def _number(section: Any, key: str) -> float:
    if type(section[key]) not in (int, float):
        raise reading.MeasurementError(f'impossible: {key} is not a number')
    return float(section[key])
