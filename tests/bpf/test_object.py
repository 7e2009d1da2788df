# SPDX-License-Identifier: Apache-2.0
"""The committed object and its source, whichever clang is at hand."""

import hashlib
import pathlib
import shutil
import subprocess

import fixtures
import testtools

from os_vif_internalport.bpf import programs

SOURCE = programs.OBJECT.with_name('src')
ADVICE = f'run {SOURCE}/build, and commit what it changes'


def record(source):
    """Return the compiler of the last build, and the digest of each file."""
    compiler, *lines = (source / 'firewall.sha256').read_text().splitlines()
    pairs = map(str.split, lines)
    return compiler, {pathlib.Path(path).name: sha for sha, path in pairs}


def changed_since_the_build(source):
    paths = [
        *source.glob('../*.o'),
        source / 'build',
        *source.rglob('*.[ch]'),
    ]
    now = {p.name: hashlib.sha256(p.read_bytes()).hexdigest() for p in paths}
    _, then = record(source)
    return {name for name, _ in now.items() ^ then.items()}


class ObjectTest(testtools.TestCase):
    def setUp(self):
        super().setUp()
        home = pathlib.Path(self.useFixture(fixtures.TempDir()).path)
        self.source = shutil.copytree(SOURCE, home / 'src')
        self.object = pathlib.Path(shutil.copy(programs.OBJECT, home))
        self.bypass = pathlib.Path(shutil.copy(programs.BYPASS_OBJECT, home))

    def test_the_committed_object_was_built_from_this_source(self):
        self.assertEqual(set(), changed_since_the_build(SOURCE), ADVICE)

    def test_any_change_since_the_build_would_be_seen(self):
        paths = [self.object, self.source / 'maps.h', self.source / 'new.h']
        for path in paths:
            with path.open('a') as file:
                file.write('\n')
        self.assertEqual(
            {path.name for path in paths}, changed_since_the_build(self.source)
        )

    def test_what_this_compiler_makes_loads_and_can_be_committed(self):
        self.object.unlink()
        self.bypass.unlink()
        subprocess.run([self.source / 'build'], check=True)
        self.assertEqual(set(), changed_since_the_build(self.source))

        # The same compiler makes the same bytes of the same source.
        if record(self.source)[0] == record(SOURCE)[0]:
            self.assertEqual(record(self.source), record(SOURCE), ADVICE)

        committed = programs.Programs().by_name
        self.patch(programs, 'OBJECT', self.object)
        self.patch(programs, 'BYPASS_OBJECT', self.bypass)
        rebuilt = programs.Programs()
        self.assertEqual(committed.keys(), rebuilt.by_name.keys())
        self.assertIn('routes', rebuilt.add_bypass())
