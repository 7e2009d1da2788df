# SPDX-License-Identifier: Apache-2.0
"""A run of the firewalls on ever fuller hosts, sorted by the ports."""

from collections.abc import Iterator
from collections.abc import Mapping
import dataclasses

from os_vif_internalport.bench.report import notation
from os_vif_internalport.bench.report import tables
from os_vif_internalport.bench.results import model

STOCK = 'stock'
LEGEND = "The table has each firewall over stock's empty host, with intervals."

#: Each kind of case in words. Where two differ in the link, it is named.
_NAMES = {
    STOCK: 'Stock',
    'link-only': 'Stock with the internal port',
    'index-only': 'The index',
    'both': 'The index with the internal port',
    'bpf-over-veth': 'BPF',
    'bpf': 'BPF with the internal port',
    'bpf-bypass-over-veth': 'BPF with the bypass',
    'bpf-bypass': 'BPF with the bypass and the internal port',
    'native': "Neutron's native firewall",
    'native-in-place': 'The native firewall on a hybrid port',
}
_NATIVE = ('native', 'native-in-place')
_PATH = 'vm-to-vm'
_LINKS = tuple(model.Cell(c, _PATH, model.TCP) for c in ('internal', 'veth'))


@dataclasses.dataclass(frozen=True)
class Host:
    """What one test found beside so many other ports."""

    ports: int
    by_kind: Mapping[str, model.Series]

    @property
    def title(self) -> str:
        return notation.count(self.ports, 'other port')


def name(kind: str) -> str:
    return _NAMES.get(kind, kind)


def tests(result: model.Result) -> list[list[Host]]:
    """Return each test's hosts, from the emptiest to the fullest.

    The packet rate comes first, as a firewall costs by the packet.
    """
    cases = _cases(result)
    found: dict[object, dict[int, dict[str, model.Series]]] = {}
    for series in sorted(
        result.series,
        key=lambda s: (s.cell.measure != model.UDP, s.cell.path != _PATH),
    ):
        cell = series.cell
        if cell.case in cases and cell.measure not in model.SIDE_FIGURES:
            kind, ports = cases[cell.case]
            hosts = found.setdefault((cell.path, cell.measure), {})
            hosts.setdefault(ports, {})[kind] = series
    return [
        [Host(ports, _in_order(hosts[ports])) for ports in sorted(hosts)]
        for hosts in found.values()
        # Stock's empty host alone is the baseline of other cases.
        if sum(map(len, hosts.values())) > 1
    ]


def ports(result: model.Result) -> dict[str, int]:
    """Return the other ports of each case that has a firewall of a kind."""
    return {case: count for case, (_, count) in _cases(result).items()}


def over(
    result: model.Result, own: model.Series, other: model.Series | None
) -> model.Ratio | None:
    cells = own.cell, other and other.cell
    found = (r for r in result.ratios if (r.cell, r.baseline) == cells)
    return next(found, None)


def over_stock(result: model.Result) -> list[model.Ratio]:
    """Return each firewall over stock, on a host that is as full."""
    return [
        ratio
        for hosts in tests(result)
        for host in hosts
        for own in host.by_kind.values()
        if (ratio := over(result, own, host.by_kind.get(STOCK)))
    ]


def findings(result: model.Result) -> Iterator[str]:
    """Say what the bars do not: each of these has another baseline."""
    for hosts in tests(result)[:1]:
        empty, full = hosts[0].by_kind.get(STOCK), hosts[-1]
        stock = full.by_kind.get(STOCK)
        if stock and (ratio := over(result, stock, empty)):
            yield (
                f'Stock beside {full.title}, against an empty host, in '
                f'{ratio.cell.measure.name}. {notation.change_of(ratio).text}.'
            )
        for rival in _NATIVE:
            for kind, own in full.by_kind.items():
                if ratio := over(result, own, full.by_kind.get(rival)):
                    yield (
                        f'{name(kind)}, against {_within(name(rival))}, '
                        f'beside {full.title}, in {ratio.cell.measure.name}. '
                        f'{notation.change_of(ratio).text}.'
                    )
        for ratio in result.ratios:
            if (ratio.cell, ratio.baseline) == _LINKS:
                yield (
                    'The internal port alone, against a veth, in tcp. '
                    f'{notation.change_of(ratio).text}.'
                )


def fullest(result: model.Result) -> Iterator[tuple[str, tables.Table]]:
    """Yield the first test's fullest host, narrow enough for a terminal."""
    for *_, full in tests(result)[:1]:
        stock = full.by_kind.get(STOCK)
        rows = [
            (name(kind), _entry(result, own, stock))
            for kind, own in full.by_kind.items()
        ]
        found = tables.of(('Firewall', 'Over stock (95% interval)'), rows)
        if stock and found:
            test = notation.caption(stock.cell, stock.cell.path)
            yield f'Beside {full.title}, {test}', found


def table(result: model.Result) -> tables.Table | None:
    """Each firewall over stock's empty host, with a row for each host."""
    found = tests(result)
    kinds = _in_order(
        {k: s for t in found for host in t for k, s in host.by_kind.items()}
    )
    rows = []
    for hosts in found:
        empty = hosts[0].by_kind.get(STOCK) if not hosts[0].ports else None
        for host in hosts:
            cell = next(iter(host.by_kind.values())).cell
            rows.append(
                [cell.path, cell.measure.name, str(host.ports)]
                + [_entry(result, host.by_kind.get(k), empty) for k in kinds]
            )
    headings = ('Test', 'Measure', 'Other ports', *map(name, kinds))
    return tables.of([notation.as_text(each) for each in headings], rows)


def _entry(
    result: model.Result, own: model.Series | None, base: model.Series | None
) -> str:
    if own and (ratio := over(result, own, base)):
        return notation.interval(ratio.value, ratio.low, ratio.high)
    return '1' if own and own is base else '\N{EN DASH}'


def _cases(result: model.Result) -> dict[str, tuple[str, int]]:
    found = {}
    for case in result.cases:
        own = {setting.name: setting.value for setting in case.settings}
        if 'kind' in own and own.get('neighbours', '').isdecimal():
            found[case.name] = own['kind'], int(own['neighbours'])
    return found


def _in_order(by_kind: Mapping[str, model.Series]) -> dict[str, model.Series]:
    known = {kind: by_kind[kind] for kind in _NAMES if kind in by_kind}
    return known | dict(by_kind)


def _within(words: str) -> str:
    """Spell a name as it stands within a sentence."""
    return words.replace('The ', 'the ', 1)
