# SPDX-License-Identifier: Apache-2.0
"""The report to read: one outline, as HTML and as RST."""

import base64
from collections.abc import Iterator
from collections.abc import Sequence
import dataclasses
import re
from typing import Any

import jinja2

from os_vif_internalport.bench.report import bars
from os_vif_internalport.bench.report import charts as charts_
from os_vif_internalport.bench.report import conclusion
from os_vif_internalport.bench.report import drawing
from os_vif_internalport.bench.report import firewalls
from os_vif_internalport.bench.report import notation
from os_vif_internalport.bench.report import tables
from os_vif_internalport.bench.results import model

MAX_CHARTS = 8
FIGURES = 'figures'


@dataclasses.dataclass(frozen=True)
class Section:
    title: str
    table: tables.Table | None = None
    charts: Sequence[drawing.Chart] = ()
    text: Sequence[str] = ()


def html(result: model.Result) -> dict[str, bytes]:
    def source(chart: drawing.Chart) -> str:
        encoded = base64.b64encode(chart.image('svg')).decode()
        return f'data:image/svg+xml;base64,{encoded}'

    return {'report.html': _render('report.html', result, source=source)}


def rst(result: model.Result) -> dict[str, bytes]:
    files: dict[str, bytes] = {}

    def source(chart: drawing.Chart) -> str:
        name = f'{FIGURES}/{len(files) + 1}.svg'
        files[name] = chart.image('svg')
        return name

    page = _render('report.rst', result, source=source, literal=_literal)
    return {'report.rst': page} | files


def _render(name: str, result: model.Result, **helpers: Any) -> bytes:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=jinja2.select_autoescape(),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    panels, legend = bars.opening(result)
    page = templates.get_template(name).render(
        title=notation.as_text(result.title.strip() or 'Results'),
        created=f'{result.created:%Y-%m-%d %H:%M %Z}',
        description=notation.as_text(' '.join(result.description.split())),
        verdict=conclusion.verdict(result),
        tone=conclusion.tone(result),
        caveats=notation.caveats(result),
        panels=panels,
        legend=legend,
        notation=notation,
        findings=map(notation.as_text, conclusion.findings(result)),
        notes=map(notation.as_text, filter(str.strip, result.notes)),
        sections=map(_bounded, filter(_has_content, _sections(result))),
        numbers=tables.NUMBERS,
        alarms=tables.ALARMS,
        **helpers,
    )
    return page.encode()


def _sections(result: model.Result) -> Iterator[Section]:
    if comparison := result.comparison:
        yield Section('Settings that differ', tables.differences(result))
        method = (
            f'All the intervals hold at once with {comparison.confidence:.0%} '
            'confidence. A regression is missing, has failed, or is worse '
            f'beyond the noise and by over {comparison.threshold * 100:g}%.'
        )
        drawn = charts_.changes(comparison)
        yield Section('Changes', tables.changes(result), drawn, [method])
    density = charts_.density(result)
    if by_ports := firewalls.table(result):
        yield Section('Firewalls', by_ports, density, [firewalls.LEGEND])
    yield Section('Ratios', tables.ratios(result), charts_.ratios(result))
    yield Section('Pairs', tables.pairs(result))
    yield Section(
        'Latency', tables.percentiles(result), charts_.latency(result)
    )
    yield Section('Over time', charts=charts_.time_series(result))
    yield Section('Density', charts=() if by_ports else density)
    yield Section('Concurrency', charts=charts_.progression(result))
    yield Section('SLAs', tables.checks(result))
    yield Section('Figures', tables.figures(result))
    origins = tables.files_of_cases(result)
    yield Section('Imported files', tables.files(result), text=origins)
    facts = [notation.as_text(line) for line in notation.facts(result)]
    yield Section('The host', tables.settings(result), text=facts)


def _has_content(section: Section) -> bool:
    return bool(section.table or section.charts or section.text)


def _bounded(section: Section) -> Section:
    drawn = [chart for chart in section.charts if not chart.is_blank]
    text = [*section.text]
    if blank := [chart.caption for chart in section.charts if chart.is_blank]:
        text += [f'Not drawn, as it is 0 throughout: {"; ".join(blank)}.']
    if len(drawn) > MAX_CHARTS:
        text += [f'These are the first {MAX_CHARTS} of {len(drawn)} charts.']
    return dataclasses.replace(section, charts=drawn[:MAX_CHARTS], text=text)


def _literal(text: str) -> str:
    """Escape all that RST could take for markup, a list or a link."""
    escaped = re.sub(r'([\\`*_|:@<>\[\]])', r'\\\1', text.strip())
    is_plain = re.match(r'[^\W_]+(?:[ ,]|$)|\d[\d,]*\.\d|$', escaped)
    return escaped if is_plain else f'\\ {escaped}'
