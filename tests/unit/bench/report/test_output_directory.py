# SPDX-License-Identifier: Apache-2.0
"""A directory that is reused, shared between commands, or on a full disk."""

from concurrent import futures
import errno
import pathlib
from xml.etree import ElementTree

import fixtures
import testtools

from os_vif_internalport.bench.report import formats
from os_vif_internalport.bench.results import folder
from os_vif_internalport.bench.results import model
from os_vif_internalport.bench.results import store
from tests.unit.bench.results import made

FULL = OSError(errno.ENOSPC, 'No space left on device')


def judged(passed, title=''):
    check = model.Check('a', 'fast', passed, '')
    return made.result(made.series('a', [1]), checks=(check,), title=title)


class TestOutputDirectory(testtools.TestCase):
    def setUp(self):
        super().setUp()
        self.folder = pathlib.Path(self.useFixture(fixtures.TempDir()).path)

    def contents(self):
        files = filter(pathlib.Path.is_file, self.folder.rglob('*'))
        return {path.name: path.read_bytes() for path in files}

    def fill_disk_after(self, files):
        faults = [None] * files + [FULL]
        self.useFixture(fixtures.MockPatch('os.fsync', side_effect=faults))

    def test_no_report_of_a_pass_stays_beside_a_failure(self):
        passed = judged(True)
        store.write(passed, self.folder)
        reports = formats.write(passed, self.folder, formats.FORMATS)
        self.assertEqual(folder.REPORTS, tuple(p.name for p in reports))
        before = self.contents()

        said = str(store.write(judged(False), self.folder))

        after = self.contents()
        for name in folder.REPORTS:
            self.assertNotIn(name, after)
            self.assertEqual(before[name], after[f'{name}.1'])
            self.assertIn(f'{name}.1', said)

    def test_a_report_is_not_put_beside_another_result(self):
        store.write(judged(False), self.folder)
        with testtools.ExpectedException(store.ResultFileError, '.*--output'):
            formats.write(judged(True), self.folder)
        self.assertEqual(['result.json'], list(self.contents()))

    def test_writers_at_once_lose_nothing_and_mix_nothing(self):
        titles = [str(number) for number in range(12)]
        with futures.ThreadPoolExecutor(len(titles)) as pool:
            results = [judged(True, title) for title in titles]
            list(pool.map(formats.publish, results, [self.folder] * 12))
        found = []
        for path in self.folder.glob('result*.json'):
            found.append(store.read(path).title)
            number = path.stem.removeprefix('result')
            junit = ElementTree.parse(self.folder / f'junit.xml{number}')
            self.assertEqual(found[-1], junit.getroot()[0].get('name'))
        self.assertCountEqual(titles, found)

    def test_a_full_disk_leaves_the_good_reports(self):
        formats.write(judged(True), self.folder)
        before = self.contents()
        self.fill_disk_after(1)
        with testtools.ExpectedException(store.ResultFileError, '.*No space'):
            formats.write(judged(False), self.folder)
        self.assertEqual(before, self.contents())

    def test_a_disk_with_room_for_the_result_alone_keeps_it(self):
        formats.publish(judged(True), self.folder)
        self.fill_disk_after(1)
        with testtools.ExpectedException(store.ResultFileError, 'Wrote.*but'):
            formats.publish(judged(False), self.folder)
        self.assertTrue(store.read(self.folder).has_failed)
        self.assertNotIn('junit.xml', self.contents())
