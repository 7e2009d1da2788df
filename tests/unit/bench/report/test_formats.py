# SPDX-License-Identifier: Apache-2.0
import csv
import dataclasses
import io
import pathlib
from xml.etree import ElementTree

from docutils import core
from docutils import nodes
import fixtures
import testtools

from os_vif_internalport.bench.report import formats
from os_vif_internalport.bench.report import terminal
from os_vif_internalport.bench.results import comparison
from tests.unit.bench.results import made

TRICKY = (
    '<script>alert(1)</script> & "x"',
    '.. include:: /etc/hostname',
    '=1+1 *a* `b`_ |c| $\\frac$ 速度::',
    '1. A) http://192.0.2.1',
)


class TestFormats(testtools.TestCase):
    def write(self, result, *kinds):
        self.folder = pathlib.Path(self.useFixture(fixtures.TempDir()).path)
        return [
            p.read_bytes() for p in formats.write(result, self.folder, kinds)
        ]

    def test_a_failed_sla_shows_alike_in_each(self):
        result = made.full()
        html, rst, junit = self.write(result, 'html', 'rst', 'junit')
        table = io.StringIO()
        terminal.show(result, table)
        for page in (html.decode(), rst.decode(), table.getvalue()):
            self.assertIn('FAILED: 1 of 2 SLA checks', page)
        [suite] = ElementTree.fromstring(junit)
        self.assertEqual(
            ('1', '0'), (suite.get('failures'), suite.get('errors'))
        )

    def test_a_partial_run_is_no_pass(self):
        result = made.result(made.series('a', [1]), partial=True)
        html, junit = self.write(result, 'html', 'junit')
        self.assertIn(b'Partial', html)
        self.assertEqual('1', ElementTree.fromstring(junit)[0].get('errors'))

    def test_text_stays_text_in_rst(self):
        for text in TRICKY:
            [page] = self.write(made.full(text), 'rst')
            tree = core.publish_doctree(
                page.decode(), settings_overrides={'halt_level': 2}
            )
            self.assertEqual(text, tree['title'])
            self.assertIn(
                text, [p.astext() for p in tree.findall(nodes.paragraph)]
            )
            self.assertEqual([], list(tree.findall(nodes.reference)))
            images = [
                self.folder / i['uri'] for i in tree.findall(nodes.image)
            ]
            self.assertEqual(6, len(images))
            for image in images:
                drawn = ''.join(ElementTree.parse(image).getroot().itertext())
                self.assertIn(text, drawn)

    def test_text_stays_text_in_junit_and_csv(self):
        for text, shown in (
            ('=cmd|x', "'=cmd|x"),
            ('a\x00\ud800<', r'a\x00\ud800<'),
        ):
            junit, sheet = self.write(made.full(text), 'junit', 'csv')
            [suite] = ElementTree.fromstring(junit)
            self.assertEqual(shown.lstrip("'"), suite.get('name'))
            rows = list(csv.DictReader(sheet.decode('utf-8-sig').splitlines()))
            self.assertEqual((12, shown), (len(rows), rows[0]['path']))

    def test_a_comparison_is_drawn_with_its_cause(self):
        old = made.full()
        new = dataclasses.replace(old, series=old.series[:3], settings=())
        pages = self.write(comparison.compare(old, new), *formats.FORMATS)
        html, _, junit, sheet = pages
        for part in (b'FAILED: 1 regression', b'(not set)', b'<img'):
            self.assertIn(part, html)
        self.assertEqual('1', ElementTree.fromstring(junit)[0].get('failures'))
        self.assertIn(b'missing,True', sheet)
