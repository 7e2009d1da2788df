# SPDX-License-Identifier: Apache-2.0
"""Read the tables of netperf's stream tests."""

import re

from os_vif_internalport.bench.results import model
from os_vif_internalport.bench.traffic import reading

TOOL = 'netperf'

_BANNER = re.compile(r'\b((?:TCP|UDP|SCTP|OMNI) [A-Za-z/ |]{1,40}) TEST from ')
_ROW = re.compile(r'^[ \t]*\d[\d. \t-]*$', re.MULTILINE)
_UNIT = re.compile(r'10\^(\d)bits/s|([KMG])Bytes */s')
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
    try:
        table = [list(map(float, row.split())) for row in _ROW.findall(text)]
        return _udp(table) if test in _UDP_TESTS else _tcp(test, text, table)
    except ValueError as exc:
        raise reading.MeasurementError(
            "cut off or damaged: netperf's usual table is not there"
        ) from exc


def _tcp(test: str, text: str, table: list[list[float]]) -> reading.Reading:
    [(_, _, _, _, rate, *_)] = table
    # Nothing else shows that the last figure lost no digits.
    if not (unit := _UNIT.search(text)) or not re.search(
        rf'\s{rate:.2f}(?!\d)', text
    ):
        raise ValueError
    power, prefix = unit.groups()
    bit_s = 10 ** int(power) if power else 8 * 1024 ** ' KMG'.index(prefix)
    settings = reading.settings(streams=1, reverse=test == 'TCP MAERTS')
    return reading.Reading(model.TCP, rate * bit_s / 1e6, TOOL, '', settings)


def _udp(table: list[list[float]]) -> reading.Reading:
    (_, size, _, sent, *_), (_, seconds, received, _, *_) = table
    reading.check_loss(sent - received, sent)
    settings = reading.settings(streams=1, datagram_bytes=f'{size:.0f}')
    value = reading.per_second(received, seconds)
    return reading.Reading(model.UDP, value, TOOL, '', settings)
