# SPDX-License-Identifier: Apache-2.0
"""Result files that release 36d3ddc wrote, each named after its command.

Never edit them.
"""

import json
import pathlib

import fixtures
import testtools

from os_vif_internalport.bench.report import formats
from os_vif_internalport.bench.results import comparison
from os_vif_internalport.bench.results import store

FOLDER = pathlib.Path(__file__).with_name('36d3ddc')
MEASURED = ('fabrics', 'run', 'import')


def leaves(value, place=()):
    if isinstance(value, (dict, list)):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        for key, item in items:
            yield from leaves(item, (*place, key))
    else:
        yield place, value


class ReleasedTest(testtools.TestCase):
    def test_every_value_is_kept(self):
        for name in (*MEASURED, 'compare'):
            path = FOLDER / f'{name}.json'
            stored = json.loads(path.read_text())
            self.assertEqual(2, stored.pop('version'))
            opened = json.loads(store.dumps(store.read(path)))
            self.assertEqual(set(), {*leaves(stored)} - {*leaves(opened)})

    def test_each_compares_with_itself(self):
        for name in MEASURED:
            result = store.read(FOLDER / f'{name}.json')
            changes = comparison.compare(result, result).comparison.changes
            self.assertEqual({'same'}, {each.outcome for each in changes})

    def test_a_failed_sla_is_still_reported(self):
        output = pathlib.Path(self.useFixture(fixtures.TempDir()).path)
        formats.write(store.read(FOLDER / 'run.json'), output)
        self.assertIn('FAILED', (output / 'report.html').read_text())
        self.assertIn('failures="1"', (output / 'junit.xml').read_text())
