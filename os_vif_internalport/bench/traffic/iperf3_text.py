# SPDX-License-Identifier: Apache-2.0

"""Read iperf3's ordinary output, from the client or the server."""

from collections.abc import Sequence
import functools
import math
import re

from os_vif_internalport.bench.results import model
from os_vif_internalport.bench.traffic import reading
from os_vif_internalport.bench.traffic import rows

TOOL = 'iperf3'

_SIGNS = re.compile(
    r'Connecting to host |Accepted connection from |Server listening on \d'
    r'|iperf3: |\d connected to |\s(?:sender|receiver)[ \t]*$',
    re.MULTILINE,
)
_OPENING = re.compile(
    r'(?:Connecting to host|Accepted connection from) ([^\s,]*)'
)
# With --get-server-output, the server's account repeats the run.
_ECHO = re.compile(
    r'Server (?:JSON )?output:.*?(?=Connecting to host |iperf Done|\Z)',
    re.DOTALL,
)
_STREAM = re.compile(r'\[\s*(\d+)\]\s+local ')
_COMPLAINT = re.compile(r'iperf3: (?!OUT OF ORDER)(?:error - )?(.+)')
_SUMMARY = re.compile(r'- - -[ \t]*\n(?:.*Summary Results.*\n)?.*\[ ID\]')
_BLOCK = re.compile(r'(\d+) byte blocks')
# A size has three digits, so each of two may be out by 0.5%.
_ROUNDING = 0.01


def recognises(text: str) -> bool:
    return bool(_SIGNS.search(text))


def without_echo(text: str) -> str:
    return _ECHO.sub('', text)


def readings(text: str) -> list[reading.Reading]:
    starts = [opening.start() for opening in _OPENING.finditer(text)]
    # Once a server listens again, what befalls it is no part of the run.
    runs = [
        text[start:end].partition('Server listening')[0]
        for start, end in zip(starts, [*starts[1:], None], strict=False)
    ]
    return reading.of_each(runs or [text], _run)


def _run(run: str) -> list[reading.Reading]:
    if complaint := _COMPLAINT.search(run):
        raise reading.MeasurementError(f'iperf3 failed: {complaint[1]}')
    summary = rows.find(_SUMMARY.split(run)[-1])
    is_server = 'Accepted connection' in run or '-S]' in run
    if any(row.direction for row in summary):
        return reading.both_ways(
            functools.partial(_one_of_two, run, summary, is_server)
        )
    if any(row.role for row in summary):
        summary = [row for row in summary if row.role]
    elif 'Datagrams' not in run or not _SUMMARY.search(run):
        raise _cut_off()
    # Only a receiver has a jitter in its intervals.
    heading = re.search(r'\[ ID\].*', _SUMMARY.split(run)[0])
    is_receiver = is_server != ('Reverse mode' in run)
    if is_server and (
        {row.role for row in summary} == {'sender'}
        or (heading and re.search(r'\sTotal Datagrams|Cwnd', heading[0]))
    ):
        raise reading.SenderOnlyError
    streams = len(set(_STREAM.findall(run)))
    return [_one_way(run, summary, streams, is_receiver)]


def _one_of_two(
    run: str, summary: Sequence[rows.Row], is_server: bool, is_to_server: bool
) -> reading.Reading:
    is_receiver = is_server == is_to_server
    if is_server and not is_receiver:
        raise reading.SenderOnlyError
    direction = 'RX' if is_receiver else 'TX'
    own = [
        row
        for row in summary
        if row.role and row.direction.startswith(direction)
    ]
    streams = len(set(_STREAM.findall(run))) // 2
    return _one_way(run, own, streams, is_receiver)


def _one_way(
    run: str, summary: Sequence[rows.Row], streams: int, is_receiver: bool
) -> reading.Reading:
    sent = [row for row in summary if row.role == 'sender']
    received = [row for row in summary if row.role != 'sender']
    if streams > 1 or len(received) > 1:
        streams = sum(row.stream != rows.SUM for row in received)
        sent, received = (
            [row for row in each if row.stream == rows.SUM]
            for each in (sent, received)
        )
    if not received:
        raise _cut_off()
    if len(received) > 1:
        raise reading.several_runs()
    peer = _OPENING.search(run)
    settings = reading.settings(
        peer=peer and peer[1], streams=streams, reverse='Reverse mode' in run
    )
    if 'Datagrams' not in run and not received[0].loss:
        value = rows.mbit_s(received)
        return reading.Reading(model.TCP, value, TOOL, '', settings)
    [total] = received
    count, note = _arrived(run, total, sent, is_receiver)
    block = _BLOCK.search(run)
    size = block[1] if block else _datagram_bytes(total, count)
    settings += reading.settings(datagram_bytes=size)
    value = reading.per_second(count, total.seconds)
    return reading.Reading(model.UDP, value, TOOL, note, settings)


def _arrived(
    run: str, total: rows.Row, sent: Sequence[rows.Row], is_receiver: bool
) -> tuple[float, str]:
    """Return the datagrams that arrived, and a note on how that is known."""
    if is_receiver:
        return rows.arrived(total), ''
    is_omitting = '(omitted)' in run
    if not (sent and sent[0].loss and sent[0].size_bytes):
        if is_omitting:
            raise reading.SenderOnlyError
        return rows.arrived(total), 'misses any loss after the last arrival'
    # The counts that a client prints for its server are wrong with --omit,
    # and between some releases. The server's bytes are right.
    share = total.size_bytes / sent[0].size_bytes
    by_size = share * rows.arrived(sent[0])
    if total.loss and not is_omitting and total.loss.total:
        counted = rows.arrived(total)
        if math.isclose(counted, by_size, rel_tol=_ROUNDING):
            return counted, ''
    elif not (total.loss or is_omitting or 'Unknown/' in run):
        raise reading.MeasurementError('cut off: no count of lost packets')
    return by_size, 'from the bytes received, to within 1%'


def _datagram_bytes(total: rows.Row, count: float) -> str:
    # Up to 3.1, a summary has no role, and the sender's bytes or none.
    if not total.role and total.loss:
        count = total.loss.total
    return rows.datagram_bytes(total.size_bytes, count)


def _cut_off() -> reading.MeasurementError:
    return reading.MeasurementError("cut off: no receiver's summary")
