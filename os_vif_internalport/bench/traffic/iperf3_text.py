# SPDX-License-Identifier: Apache-2.0

"""Read iperf3's ordinary output, from the client or the server."""

import re

from os_vif_internalport.bench.traffic import reading
from os_vif_internalport.bench.traffic import rows

TOOL = 'iperf3'

_SIGNS = re.compile(
    r'Connecting to host |Accepted connection from |Server listening on \d'
    r'|iperf3: |\d connected to |\s(?:sender|receiver)[ \t]*$',
    re.MULTILINE,
)
_OPENING = re.compile(r'Connecting to host |Accepted connection from ')
_STREAM = re.compile(r'\[\s*(\d+)\]\s+local ')
_COMPLAINT = re.compile(r'iperf3: (?!OUT OF ORDER)(?:error - )?(.+)')
_SUMMARY = re.compile(r'- - -[ \t]*\n.*\[ ID\]')


def recognises(text: str) -> bool:
    return bool(_SIGNS.search(text))


def parse(text: str) -> reading.Reading:
    run = _own_run(text)
    if complaint := _COMPLAINT.search(run):
        raise reading.MeasurementError(f'iperf3 failed: {complaint[1]}')
    if re.search(r'\]\[[RT]X-[CS]\]', run):
        raise reading.bidirectional()
    is_udp = 'Datagrams' in run
    totals = _received(run, is_udp)
    if is_udp:
        return rows.udp_reading(totals, TOOL)
    return rows.tcp_reading(totals, TOOL)


def _own_run(text: str) -> str:
    # With --get-server-output, the server's account repeats the run.
    own, _, echoed = text.partition('Server output:')
    if len(_OPENING.findall(own)) > 1 or 'Connecting to host' in echoed:
        raise reading.several_runs()
    # Once a server listens again, what befalls it is no part of the run.
    if opening := _OPENING.search(own):
        start = opening.start()
        return own[start:].partition('Server listening')[0]
    return own


def _received(run: str, is_udp: bool) -> list[rows.Row]:
    summary = rows.find(_SUMMARY.split(run)[-1])
    if any(row.role for row in summary):
        received = [row for row in summary if row.role == 'receiver']
        if not received and 'Accepted connection' in run:
            raise reading.sender_only()
    elif is_udp and _SUMMARY.search(run) and 'iperf Done' in run:
        # Old releases have one UDP summary for both ends.
        received = summary
    else:
        received = []
    sums = [row for row in received if row.stream == rows.SUM]
    is_parallel = len(set(_STREAM.findall(run))) > 1 or len(received) > 1
    totals = sums if is_parallel else received
    if not totals:
        raise reading.MeasurementError("cut off: no receiver's summary")
    if len(totals) > 1:
        raise reading.several_runs()
    return totals
