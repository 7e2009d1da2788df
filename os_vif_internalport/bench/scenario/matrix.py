# SPDX-License-Identifier: Apache-2.0
"""Combinations: the cases of a matrix, and the variants of a test."""

from collections.abc import Iterator
from collections.abc import Mapping
from collections.abc import Sequence
import dataclasses
import itertools
import math
from typing import Any

from os_vif_internalport.bench.measure import study
from os_vif_internalport.bench.measure import testbed
from os_vif_internalport.bench.results import model
from os_vif_internalport.bench.scenario import document
from os_vif_internalport.bench.scenario import schema

MAX_CELLS = 10_000

_PLAIN = study.Case()
_NETWORKS = {
    'other': 'on another network',
    'same': "on the testers' network",
    'own': 'with routers',
}

Block = Mapping[str, Any]


def cases(
    matrix: Block | list[Block], bed: testbed.Abilities, cells_each: int
) -> tuple[study.Case, ...]:
    """Return the union of each block's combinations, in the file's order."""
    blocks = [_axes(block, bed) for block in _listed(matrix)]
    count = sum(math.prod(map(len, block)) for block in blocks) * cells_each
    if count > MAX_CELLS:
        raise document.Refusal(
            ['matrix'],
            f'{count:,} cells (cases, times tests, times steps of the '
            f'progression) are over the limit of {MAX_CELLS:,}',
        )
    found = list(
        dict.fromkeys(
            _case({name: value for part in parts for name, value in part})
            for block in blocks
            for parts in itertools.product(*block)
        )
    )
    varied = {
        axis for axis in bed.axes if len({vars(c)[axis] for c in found}) > 1
    }
    names = {case: _name(case, varied) for case in found}
    firsts = {(c.link, c.firewall): c for c in reversed(found)}
    return tuple(
        dataclasses.replace(
            case,
            name=name,
            baselines=_baselines(case, names, firsts),
            settings=_settings(case, bed.axes),
        )
        for case, name in names.items()
    )


def variant_count(test: Block) -> int:
    return math.prod(map(len, _test_axes(test).values()))


def variants(test: Block) -> Iterator[Block]:
    """Yield a test for each combination of the options that it lists."""
    axes = _test_axes(test)
    for values in itertools.product(*axes.values()):
        chosen = dict(zip(axes, values))
        words = [test.get('title') or test['class']]
        words += [f'{name} {_word(value)}' for name, value in chosen.items()]
        yield {**test, **chosen, 'title': ', '.join(words)}


def _test_axes(test: Block) -> dict[str, list[Any]]:
    lists = {k: v for k, v in test.items() if isinstance(v, list)}
    return {k: v for k, v in lists.items() if k in schema.TEST_AXES}


def _word(value: object) -> object:
    return ('off', 'on')[value] if isinstance(value, bool) else value


def _settings(
    case: study.Case, axes: Sequence[str]
) -> tuple[model.Setting, ...]:
    settings = {axis: vars(case)[axis] for axis in axes}
    if 'neighbours' in settings:
        others = case.neighbours
        settings['neighbours'] = others.count
        if others.count:
            settings['neighbours_kind'] = _kind(others)
    return tuple(
        model.Setting(name, str(_word(v))) for name, v in settings.items()
    )


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _axes(
    block: Block, bed: testbed.Abilities
) -> list[list[list[tuple[str, Any]]]]:
    """Return, for each axis, the settings that each of its values makes."""
    for axis in block:
        if axis not in bed.axes:
            raise document.Refusal(
                ['matrix', axis], f'{bed.name} cannot vary {axis}'
            )
    axes = [[[(axis, v)] for v in _listed(block[axis])] for axis in block]
    if 'link' not in block and 'firewall' not in block:
        axes += [[[('link', a), ('firewall', b)] for a, b in bed.wirings]]
    return axes


def _case(settings: dict[str, Any]) -> study.Case:
    if settings.get('link') == study.HOST_TO_HOST:
        # The rest is about guests.
        kept = ('link', 'underlay', 'mtu', 'offloads')
        settings = {name: settings[name] for name in kept if name in settings}
    if settings.get('link') == study.DIRECT:
        settings.setdefault('firewall', study.NATIVE_FIREWALL)
    others = settings.pop('neighbours', 0)
    others = others if isinstance(others, dict) else {'count': others}
    if others['count']:
        others = others | {'busy': bool(others.get('busy'))}
        settings['neighbours'] = study.Neighbours(**others)
    settings['offloads'] = bool(settings.get('offloads', True))
    return study.Case(**settings)


def _name(case: study.Case, varied: set[str]) -> str:
    others = case.neighbours
    words = {
        'segmentation': case.link != study.HOST_TO_HOST and case.segmentation,
        'underlay': f'{case.underlay} underlay',
        'mtu': f'MTU {case.mtu}',
        'offloads': 'offloads' if case.offloads else 'no offloads',
        'neighbours': others.count and f'{others.count} {_kind(others)}',
        'rules': case.rules and f'{case.rules} rules',
        'ip_version': f'IPv{case.ip_version}',
    }
    parts = [str(word) for a, word in words.items() if word and a in varied]
    return ', '.join([case.link + study.FIREWALLS[case.firewall], *parts])


def _kind(others: study.Neighbours) -> str:
    rules = f' and {others.rules} rules each' if others.rules else ''
    state = 'busy' if others.busy else 'idle'
    return f'{state} {_NETWORKS[others.network]}{rules}'


def _baselines(
    case: study.Case,
    names: Mapping[study.Case, str],
    firsts: Mapping[tuple[str, str], study.Case],
) -> tuple[str, ...]:
    found = [
        names[other]
        for other in dict.fromkeys(_rivals(case, firsts))
        if other in names and other != case
    ]
    first = next(iter(names))
    if (
        found
        or case.link == study.HOST_TO_HOST
        or case in (first, *_rivals(first, firsts))
    ):
        return tuple(found)
    return (names[first],)


def _rivals(
    case: study.Case, firsts: Mapping[tuple[str, str], study.Case]
) -> Iterator[study.Case]:
    if case.link != study.HOST_TO_HOST:
        # What we gain, in the same setting.
        yield dataclasses.replace(
            case, link=_PLAIN.link, firewall=_PLAIN.firewall
        )
    if case.firewall == study.BPF_FIREWALL:
        # What a migration would gain.
        for link in (study.DIRECT, _PLAIN.link):
            yield dataclasses.replace(
                case, link=link, firewall=study.NATIVE_FIREWALL
            )
    # What the setting costs.
    yield firsts[case.link, case.firewall]
    # What the hosts could carry.
    yield study.Case(
        link=study.HOST_TO_HOST,
        underlay=case.underlay,
        mtu=case.mtu,
        offloads=case.offloads,
    )
