# SPDX-License-Identifier: Apache-2.0
"""Figures and names as every report spells them."""

import dataclasses
import math
import re
import statistics
import unicodedata

from os_vif_internalport.bench.results import model

#: An interval that holds 1 and reaches this far from it shows nothing.
_NOISY = 1.1
_OUTCOMES = {
    'same': 'within the noise',
    'noisy': 'too noisy to tell',
    'lossy': 'too lossy to tell',
}


@dataclasses.dataclass(frozen=True)
class Change:
    """A ratio in plain words. Its outcome may also be "noisy"."""

    outcome: str
    text: str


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


def amount(value: float, of: model.Cell) -> str:
    return as_text(f'{figure(value)} {of.measure.unit}')


def interval(value: float, low: float, high: float) -> str:
    end = f'{high:.2f}' if high < 1e6 else 'over a million'
    return f'{value:.2f} ({low:.2f} to {end})'


def median(series: model.Series) -> float:
    return statistics.median(sample.value for sample in series.samples)


def pairs(series: model.Series) -> list[tuple[float, float, float]]:
    """Return each pair's median, lowest and highest over the rounds."""
    rounds = (sample.pairs for sample in series.samples)
    return [
        (statistics.median(own), min(own), max(own))
        for own in zip(*rounds, strict=False)
    ]


def outcome(name: str) -> str:
    return _OUTCOMES.get(name, name)


def change_of(ratio: model.Ratio) -> Change:
    name = 'same'
    if not ratio.low <= 1 <= ratio.high:
        is_better = (ratio.value > 1) == ratio.cell.measure.higher_is_better
        name = 'better' if is_better else 'worse'
    return _in_words(name, ratio.value, ratio.low, ratio.high)


def change(found: model.Change) -> Change:
    if not found.ratio or found.outcome == 'lossy':
        return Change(found.outcome, outcome(found.outcome).capitalize())
    return _in_words(found.outcome, found.ratio, found.low, found.high)


def _in_words(
    name: str, value: float, low: float | None, high: float | None
) -> Change:
    if name == 'same' and low and high and max(high, 1 / low) > _NOISY:
        name = 'noisy'
    is_large = max(value, high or 0) >= 2

    def spelt(ratio: float) -> str:
        if is_large:
            return (
                f'{ratio:,.{0 if ratio >= 100 else 1 if ratio >= 2 else 2}f}'
            )
        percent = f'{100 * (ratio - 1):+.{1 if abs(ratio - 1) < 0.1 else 0}f}%'
        return percent.replace('-', '\N{MINUS SIGN}')

    span = f' ({spelt(low)} to {spelt(high)})' if low and high else ''
    size = spelt(value) + ' times' * is_large
    return Change(name, f'{outcome(name).capitalize()}: {size}{span}')


def found(check: model.Check) -> str:
    """Say what a check found, in plain words if it has them."""
    return check.summary or re.sub(
        r'(?<![\d.])\d{1,15}\.\d{4,}(?![\d.e])',
        lambda number: figure(float(number[0])),
        f'{check.detail} (the SLA is {check.rule})',
    )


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


def caption(of: model.Cell, test: str) -> str:
    better = 'higher' if of.measure.higher_is_better else 'lower'
    name = measure(of) if test else of.measure.name
    return as_text(
        f'{": ".join(filter(None, (test, name)))} ({better} is better)'
    )


def setting(result: model.Result) -> list[str]:
    """Return the sentences that belong under any table of the result."""
    return [*facts(result), *caveats(result)]


def facts(result: model.Result) -> list[str]:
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
    return lines


def caveats(result: model.Result) -> list[str]:
    """Return what a reader must know before any figure."""
    lines = []
    if result.conditions.get('datapath') == 'userspace':
        lines.append(
            'These figures say nothing about the plugin: on the userspace '
            'datapath an internal port is a tap.'
        )
    if result.conditions.get('clock') == 'instruction':
        lines.append(
            'Emulated: on this clock time counts instructions. Compare the '
            'ratios with those of real machines, not the figures.'
        )
    return lines
