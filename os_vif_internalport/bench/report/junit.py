# SPDX-License-Identifier: Apache-2.0
"""A result for a CI server: a test for each SLA, change and measurement."""

from collections.abc import Iterator
from xml.etree import ElementTree

from os_vif_internalport.bench.report import conclusion
from os_vif_internalport.bench.report import notation
from os_vif_internalport.bench.report import tables
from os_vif_internalport.bench.results import model


def render(result: model.Result) -> dict[str, bytes]:
    root = ElementTree.Element('testsuites')
    title = notation.as_text(result.title or result.command)
    suite = ElementTree.SubElement(root, 'testsuite', name=title)
    for group, name, fault, detail in _tests(result):
        test = ElementTree.SubElement(
            suite, 'testcase', classname=group, name=notation.as_text(name)
        )
        said = ElementTree.SubElement(test, fault or 'system-out')
        said.text = notation.as_text(detail)
        if fault:
            said.set('message', said.text)
    for total, tag in (
        ('tests', 'testcase'),
        ('failures', 'failure'),
        ('errors', 'error'),
    ):
        suite.set(total, str(len(suite.findall(f'.//{tag}'))))
    notes = map(notation.as_text, (*result.notes, *notation.setting(result)))
    ElementTree.SubElement(suite, 'system-out').text = '\n'.join(notes)
    ElementTree.indent(root)
    return {
        'junit.xml': ElementTree.tostring(root, 'utf-8', xml_declaration=True)
    }


def _tests(result: model.Result) -> Iterator[tuple[str, str, str, str]]:
    if result.partial:
        yield 'run', 'finishes', 'error', conclusion.verdict(result)
    for check in result.checks:
        fault = 'failure' * (not check.passed)
        yield 'sla', f'{check.subject}: {check.rule}', fault, check.detail
    for change in result.comparison.changes if result.comparison else ():
        detail = f'{change.outcome}: {tables.extent(change)}'
        fault = 'failure' * change.is_regression
        yield 'change', notation.cell(change.cell), fault, detail
    for series in result.series:
        median = notation.figure(notation.median(series))
        detail = f'{median} {series.cell.measure.unit}'
        yield 'measurement', notation.cell(series.cell), '', detail
