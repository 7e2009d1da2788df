# SPDX-License-Identifier: Apache-2.0
"""Figures and names as every report spells them."""

import math
import statistics
import unicodedata

from os_vif_internalport.bench.results import model


def as_text(words: str) -> str:
    """Escape what a terminal would obey, or XML and UTF-8 cannot hold."""
    if words.isprintable():
        return words
    return ''.join(c if _is_plain(c) else ascii(c)[1:-1] for c in words)


def _is_plain(character: str) -> bool:
    # Spaces of every width and the joiners are part of ordinary spelling.
    return (
        character.isprintable()
        or unicodedata.category(character) == 'Zs'
        or character in '\N{ZERO WIDTH JOINER}\N{ZERO WIDTH NON-JOINER}'
    )


def figure(value: float) -> str:
    """Return at least four significant digits, without an exponent."""
    decimals = max(0, 3 - math.floor(math.log10(value))) if value else 0
    digits = f'{value:,.{decimals}f}'
    return digits.rstrip('0').rstrip('.') if decimals else digits


def interval(value: float, low: float, high: float) -> str:
    return f'{value:.2f} ({low:.2f} to {high:.2f})'


def median(series: model.Series) -> float:
    return statistics.median(sample.value for sample in series.samples)


def count(number: int, noun: str) -> str:
    return f'{number:,} {noun}{"s" * (number != 1)}'


def test(cell: model.Cell) -> str:
    """Name what was run: a path, a scenario's test or an API's action."""
    crowd = f'{cell.concurrency} at once' * (cell.concurrency > 1)
    return ', '.join(filter(None, (cell.path, crowd)))


def measure(cell: model.Cell) -> str:
    """Name the measure, unless the test is named after it."""
    return cell.measure.name * (cell.path.lower() != cell.measure.name)


def cell(named: model.Cell) -> str:
    return ', '.join(filter(None, (named.case, test(named), measure(named))))


def setting(result: model.Result) -> list[str]:
    """Return the sentences that belong under any table of the result."""
    lines = []
    if method := result.method:
        most = 'up to ' * (result.command == 'run')
        lines.append(
            f'{count(method.rounds, "paired, shuffled round")} of '
            f'{most}{method.seconds:g} s, seed {method.seed}.'
        )
    if host := result.host:
        lines.append(
            f'Linux {host.kernel}, Open vSwitch {host.ovs}, {host.datapath} '
            f'datapath, {host.clock} clock, MTU {host.mtu_bytes}.'
        )
        if host.clock == 'instruction':
            lines.append(
                'On this clock time counts instructions: compare the ratios '
                'with those of real machines, not the figures.'
            )
        if host.datapath == 'userspace':
            lines.append(
                'On this datapath an internal port is a tap: these figures '
                'say nothing about the plugin.'
            )
    return lines
