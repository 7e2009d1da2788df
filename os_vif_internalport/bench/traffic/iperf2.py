# SPDX-License-Identifier: Apache-2.0

"""Read iperf 2's text and CSV, from the client or the server."""

from collections.abc import Iterable
from collections.abc import Sequence
import csv
import datetime
import itertools
import re

from os_vif_internalport.bench.results import model
from os_vif_internalport.bench.traffic import reading
from os_vif_internalport.bench.traffic import rows

TOOL = 'iperf 2'

_HEADING = re.compile(r'Client connecting to |Server listening on (?:TCP|UDP)')
_SIGNS = re.compile(
    rf'{_HEADING.pattern}|\d connected with |(?:connect|read|write) failed: '
    r'|\[ ID\]\s+Interval'
)
_STREAM = re.compile(
    r'\[\s*\*?(\d+)\]\s+local \S+ port (\d+) connected with \S+ port (\d+)'
)
_COMPLAINT = re.compile(
    r'\b\w+ failed: .+|did not receive ack of last datagram'
)
# iperf writes commas, but a spreadsheet may save its own separator.
_CSV_ROW = re.compile(r'^ *("?\d{14}(?:\.\d+)?"? *([,;\t]).*)', re.MULTILINE)
# It may also round the time stamp to 2.02612E+13, which leaves it undated.
_ROUNDED_STAMP = re.compile(r'^\d[.,]\d+[Ee]\+13', re.MULTILINE)
_UNDATED = '19700101000000'
_BOUNCE_BACK = re.compile(r'Bounce-back|BB cnt=|\(bb ')
_DATAGRAM = re.compile(r'(?:Sending|Receiving) (\d+) byte datagrams')
_TCP_FIELDS = 9
_UDP_FIELDS = 14


def recognises(text: str) -> bool:
    return any(s.search(text) for s in (_SIGNS, _CSV_ROW, _ROUNDED_STAMP))


def readings(text: str) -> list[reading.Reading]:
    if complaint := _COMPLAINT.search(text):
        raise reading.MeasurementError(f'iperf failed: {complaint[0]}')
    if found := _CSV_ROW.findall(_ROUNDED_STAMP.sub(_UNDATED, text)):
        return [_from_csv((line for line, _ in found), found[0][1])]
    return [_from_text(text)]


def _from_text(text: str) -> reading.Reading:
    connections = _STREAM.findall(text)
    streams = {stream for stream, _, _ in connections}
    _check_one_way([(near, far) for _, near, far in connections])
    if 'full-duplex' in text:
        raise reading.bidirectional()
    if _BOUNCE_BACK.search(text):
        raise reading.MeasurementError(
            'a bounce-back run tests latency, and its rate is no bandwidth: '
            'import a ping instead'
        )
    if len(_HEADING.findall(text)) > 1 or len(streams) < len(connections):
        raise reading.several_runs()
    # A stream that ended before the last one connected is an earlier run.
    table = rows.find(text)
    later = {row.stream for row in rows.find(_STREAM.split(text)[-1])}
    if later and {row.stream for row in table} - later - {rows.SUM}:
        raise reading.several_runs()
    # An interval ends on the second. A whole run overshoots a little.
    if '-1.0000 sec' in text and all(row.end_s == 1 for row in table):
        raise reading.MeasurementError('cut off after the first interval')
    is_client = 'Client connecting' in text
    is_reverse = '(reverse)' in text
    is_sender = is_client != is_reverse
    if len(streams) > 1 and not any(r.stream == rows.SUM for r in table):
        raise reading.MeasurementError(
            'streams without a [SUM]: cut off, or more than one run'
        )
    if 'UDP' in text or any(row.loss for row in table):
        if table and is_sender and not any(row.loss for row in table):
            raise reading.SenderOnlyError
        counted = [r for r in table if r.loss and r.stream != rows.SUM]
        size = _DATAGRAM.search(text)
        return _udp(_totals(counted, streams), size[1] if size else '')
    totals = _totals(table, streams)
    sums = [row for row in totals if row.stream == rows.SUM]
    own = [row for row in totals if row.stream != rows.SUM]
    # The SUM of a 2.0 server with --interval counts its first one twice.
    totals = own if streams and not is_client else sums or own
    return _tcp(totals, len(own), "sender's count" if is_sender else '')


def _tcp(
    totals: Sequence[rows.Row], streams: int, note: str = ''
) -> reading.Reading:
    settings = reading.settings(streams=streams)
    value = rows.mbit_s(totals)
    return reading.Reading(model.TCP, value, TOOL, note, settings)


def _udp(totals: Sequence[rows.Row], size: str = '') -> reading.Reading:
    value = rows.packets_s(totals)
    first = totals[0]
    size = size or rows.datagram_bytes(first.size_bytes, rows.arrived(first))
    settings = reading.settings(streams=len(totals), datagram_bytes=size)
    return reading.Reading(model.UDP, value, TOOL, settings=settings)


def _from_csv(lines: Iterable[str], separator: str) -> reading.Reading:
    try:
        trimmed = (line.rstrip(f' {separator}') for line in lines)
        records = list(
            csv.reader(trimmed, delimiter=separator, skipinitialspace=True)
        )
        table = [_csv_row(record) for record in records]
        # The rows that add up the streams have no connection of their own.
        own = [record for record in records if record[5] != '-1']
        seconds = max(row.end_s for row in table)
        _check_one_csv_run(own, seconds, has_sum=len(own) < len(records))
    except (ValueError, csv.Error) as exc:
        raise reading.MeasurementError(f'damaged CSV: {exc}') from exc
    table = [row for row in table if row.stream != '-1']
    streams = {row.stream for row in table}
    counted = [row for row in table if row.loss]
    if not counted:
        return _tcp(_totals(table, streams), len(streams))
    # A sender ends with a count of -1, and only guesses before that.
    if any(row.loss and row.loss.total == -1 for row in counted):
        raise reading.SenderOnlyError
    return _udp(_totals(counted, streams))


def _csv_row(record: Sequence[str]) -> rows.Row:
    if len(record) not in (_TCP_FIELDS, _UDP_FIELDS):
        raise reading.MeasurementError(
            f'cut off or damaged: a CSV row has {len(record)} fields, not '
            f'{_TCP_FIELDS} (TCP) or {_UDP_FIELDS} (UDP)'
        )
    stream, span, size, rate = record[5:_TCP_FIELDS]
    start, _, end = span.partition('-')
    loss = None
    if len(record) == _UDP_FIELDS:
        loss = rows.Loss(*map(float, record[10:12]))
    return rows.Row(
        stream, float(start), float(end), float(size), float(rate), loss
    )


def _check_one_csv_run(
    records: Sequence[Sequence[str]], seconds: float, has_sum: bool
) -> None:
    # CSV has no headings, so only ports and times tell two runs apart.
    _check_one_way([(record[2], record[4]) for record in records])
    # --full-duplex gives one id a row each way. So does UDP's server report.
    tcp = [record for record in records if len(record) == _TCP_FIELDS]
    near = {(record[5], record[2]) for record in tcp if record[2] != record[4]}
    if any((record[5], record[4]) in near for record in tcp):
        raise reading.bidirectional()
    ports = {(r[5], frozenset((r[2], r[4]))) for r in records}
    stamps = {record[5]: record[0][:14] for record in records}
    ends = [
        datetime.datetime.strptime(stamp, '%Y%m%d%H%M%S')
        for stamp in stamps.values()
    ]
    if len(ports) > len(stamps) or (
        ends and (max(ends) - min(ends)).total_seconds() > max(1, seconds / 2)
    ):
        raise reading.several_runs()
    # 2.1.8 stamps rows 1970 and gives no sum, so that only streams whose
    # rows alternate are known to have run side by side.
    turns = len(list(itertools.groupby(record[5] for record in records)))
    is_dated = all(end.year > 1970 for end in ends)
    if turns == len(stamps) > 1 and not (is_dated or has_sum):
        raise reading.MeasurementError(
            'holds more than one run, or parallel streams: these rows do not '
            'say which. Use --interval, or the text output'
        )


def _check_one_way(ports: Sequence[tuple[str, str]]) -> None:
    # The server's port is on the same side of every one-way connection.
    # A server's report repeats a connection with its ends swapped.
    first_seen: dict[frozenset[str], tuple[str, str]] = {}
    for pair in ports:
        first_seen.setdefault(frozenset(pair), pair)
    near = {port for port, _ in first_seen.values()}
    far = {port for _, port in first_seen.values()}
    if len(near) > 1 and len(far) > 1:
        raise reading.bidirectional()


def _totals(table: Iterable[rows.Row], streams: set[str]) -> list[rows.Row]:
    """Return each stream's row for the whole run."""
    by_stream: dict[str, list[rows.Row]] = {name: [] for name in streams}
    for row in table:
        by_stream.setdefault(row.stream, []).append(row)
    if not by_stream or not all(map(_ends_in_total, by_stream.values())):
        raise reading.MeasurementError('cut off: the run has no total')
    return [found[-1] for found in by_stream.values()]


def _ends_in_total(found: Sequence[rows.Row]) -> bool:
    # Nothing marks a total, except that it goes back to the start.
    if sum(row.start_s == 0 for row in found) > 2:
        raise reading.several_runs()
    return bool(found) and found[-1].start_s == 0
