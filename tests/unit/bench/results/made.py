# SPDX-License-Identifier: Apache-2.0
"""Results, made for a test."""

from os_vif_internalport.bench.lab.network import fabrics
from os_vif_internalport.bench.measure import rounds
from os_vif_internalport.bench.measure import summary
from os_vif_internalport.bench.results import model
from os_vif_internalport.bench.results import statistics
from os_vif_internalport.bench.traffic import flows


def series(case, values, measure=model.TCP, path='path'):
    samples = (model.Sample(n, value) for n, value in enumerate(values, 1))
    return model.Series(model.Cell(case, path, measure), tuple(samples))


def result(*found, **fields):
    return model.Result(command='run', series=found, **fields)


def full(text='Title'):
    """Return one with every kind of content, and ``text`` in every name."""
    trace = (model.Point(1, 5), model.Point(2, 6))
    found = [
        model.Series(
            model.Cell(f'{text} {count}', text, model.TCP, level),
            tuple(
                model.Sample(n, 100 - count + n, trace, (40, 50) * (level - 1))
                for n in (1, 2, 3)
            ),
            distribution=statistics.distribution(range(1, 200)),
        )
        for level in (1, 2)
        for count in (0, 30)
    ]
    return result(
        *found,
        title=text,
        description=text,
        notes=(text,),
        ratios=(statistics.ratio(found[1], found[0]),),
        cases=tuple(
            model.Case(f'{text} {n}', (model.Setting('neighbours', str(n)),))
            for n in (0, 30)
        ),
        checks=tuple(
            model.Check(text, text, ok, text) for ok in (True, False)
        ),
        settings=(model.Setting(text, text),),
        method=model.Method(3, 2, 7),
        host=model.HostFacts(text, text, 'kernel', 'wall', 1500),
    )


def quickstart(counts=(0, 30, 200), kinds=('index-only', 'bpf', 'native')):
    """Return one like the quickstart's, in which no segment is sent twice."""
    names = ['veth', 'veth-no-offloads', 'internal']
    names += fabrics.crowded_names(('stock', *kinds), counts)
    method = model.Method(3, 1, 7)
    plan = fabrics.plan(names, ['vm-to-vm'], ['tcp', 'udp'], method)

    def figures(step, number):
        kind, _, count = step.case.name.partition('+')
        rate = {
            'stock': 1000 / (1 + 0.0575 * int(count or 0)),
            'index-only': 900,
            'bpf': 1680,
            'native': 1750,
            'internal': 1040,
        }.get(kind, 1000) * (1 + len(kind) * (number - 2) / 2000)
        return {
            stat: flows.Figure(0 if stat == 'retransmits' else rate)
            for stat in step.test.stats
        }

    seen = [
        rounds.Observation(index, number, (figures(step, number),))
        for index, step in enumerate(plan.steps)
        for number in (1, 2, 3)
    ]
    host = model.HostFacts('6.12', '3.1', 'kernel', 'instruction', 1500)
    return summary.summarise(plan, seen, host)
