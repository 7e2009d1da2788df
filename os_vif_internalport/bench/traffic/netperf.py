# SPDX-License-Identifier: Apache-2.0
"""Read the output of netperf's stream tests."""

import re

from os_vif_internalport.bench.results import model
from os_vif_internalport.bench.traffic import netperf_selectors
from os_vif_internalport.bench.traffic import reading

TOOL = 'netperf'

_BANNER = re.compile(r'\b((?:TCP|UDP|SCTP|OMNI) [A-Za-z/ |]{1,40}) TEST from ')
_COMPLAINT = re.compile(r'^[ \t]*netperf: (.+)', re.MULTILINE)
_USUAL_HEADING = re.compile(r'\bbytes\s+bytes\b')
_ROW = re.compile(r'^[ \t]*\d[\d. \t-]*$', re.MULTILINE)
_UNIT = re.compile(r'10\^(\d)bits/s|\b([KMG]?)Bytes */s')
_PREFIXES = ('', 'K', 'M', 'G')
_TCP_TESTS = ('TCP STREAM', 'TCP MAERTS', 'TCP SENDFILE')
_UDP_TESTS = ('UDP STREAM', 'UDP UNIDIRECTIONAL SEND')


def recognises(text: str) -> bool:
    return bool(_BANNER.search(text))


def readings(text: str) -> list[reading.Reading]:
    _, *parts = _BANNER.split(text)
    runs = list(zip(parts[::2], parts[1::2], strict=True))
    return reading.of_each(runs, lambda run: [_run(*run)])


def _run(test: str, text: str) -> reading.Reading:
    if test not in (*_TCP_TESTS, *_UDP_TESTS):
        raise reading.MeasurementError(
            f"only netperf's stream tests are read, not {test}"
        )
    if not _USUAL_HEADING.search(text):
        if complaint := _COMPLAINT.search(text):
            raise reading.MeasurementError(f'netperf failed: {complaint[1]}')
        return _of_selectors(test, netperf_selectors.Selected(text))
    try:
        table = [list(map(float, row.split())) for row in _ROW.findall(text)]
        return _of_table(test, text, table)
    except ValueError as exc:
        raise reading.MeasurementError(
            "cut off or damaged: netperf's usual table is not there"
        ) from exc


def _of_table(
    test: str, text: str, table: list[list[float]]
) -> reading.Reading:
    if test in _UDP_TESTS:
        (_, size, _, sent, *_), (_, seconds, received, _, *_) = table
        return _udp(received, seconds, sent, size)
    [(_, _, _, _, rate, *_)] = table
    # Nothing else shows that the last figure lost no digits.
    if not (unit := _UNIT.search(text)) or not re.search(
        rf'\s{rate:.2f}(?!\d)', text
    ):
        raise ValueError
    return _tcp(test, rate, unit)


def _of_selectors(
    test: str, found: netperf_selectors.Selected
) -> reading.Reading:
    if test in _UDP_TESTS:
        found.require('REMOTE_RECV_CALLS', 'ELAPSED_TIME')
        sent, size = (
            found.number(name) if name in found else None
            for name in ('LOCAL_SEND_CALLS', 'LOCAL_SEND_SIZE')
        )
        received = found.number('REMOTE_RECV_CALLS')
        return _udp(received, found.number('ELAPSED_TIME'), sent, size)
    # -f changes the unit, and leaves no other trace.
    found.require('THROUGHPUT', 'THROUGHPUT_UNITS')
    if not (unit := _UNIT.fullmatch(found['THROUGHPUT_UNITS'])):
        raise reading.MeasurementError(
            f'cut off, or no unit of bandwidth: {found["THROUGHPUT_UNITS"]!r}'
        )
    return _tcp(test, found.number('THROUGHPUT'), unit)


def _tcp(test: str, rate: float, unit: re.Match[str]) -> reading.Reading:
    power, prefix = unit.groups()
    bit_s = 10 ** int(power) if power else 8 * 1024 ** _PREFIXES.index(prefix)
    settings = reading.settings(streams=1, reverse=test == 'TCP MAERTS')
    return reading.Reading(model.TCP, rate * bit_s / 1e6, TOOL, '', settings)


def _udp(
    received: float, seconds: float, sent: float | None, size: float | None
) -> reading.Reading:
    if sent is not None:
        reading.check_loss(sent - received, sent)
    settings = reading.settings(
        streams=1, datagram_bytes=size and f'{size:.0f}'
    )
    value = reading.per_second(received, seconds)
    return reading.Reading(model.UDP, value, TOOL, '', settings)
