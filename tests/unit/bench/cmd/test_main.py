# SPDX-License-Identifier: Apache-2.0

import json
import os
import pathlib
import subprocess
import sys

import fixtures
import testtools

from os_vif_internalport.bench.results import store
from tests.unit.bench.traffic import outputs

INTERRUPT = """
from os_vif_internalport.bench.traffic import saved
saved.readings = lambda text: signal.raise_signal(signal.SIGINT)
signal.signal(signal.SIGINT, signal.default_int_handler)
"""


class TestBench(testtools.TestCase):
    def setUp(self):
        super().setUp()
        self.folder = pathlib.Path(self.useFixture(fixtures.TempDir()).path)
        (self.folder / 'ping.txt').write_text(outputs.PING)

    def bench(self, arguments, status=0, fault=''):
        code = (
            f'import signal, sys\n{fault}\n'
            'from os_vif_internalport.bench.cmd import main\n'
            'sys.exit(main.main())'
        )
        done = subprocess.run(
            [sys.executable, '-c', code, *arguments.split()],
            cwd=self.folder,
            # Importing readline may set it, behind os.environ's back.
            env=os.environ | {'COLUMNS': ''},
            capture_output=True,
            text=True,
            timeout=120,
        )
        self.assertEqual(status, done.returncode, done.stderr)
        self.assertNotIn('Traceback', done.stderr)
        return done

    def test_import_prints_a_table_and_writes_a_result(self):
        done = self.bench('import ping.txt --output new/out')
        self.assertIn('0.25', done.stdout)
        series = store.read(self.folder / 'new/out').series[0]
        self.assertEqual('ping.txt', series.source.file)

    def test_json_alone_goes_to_stdout(self):
        done = self.bench('import -f json ping.txt --output out')
        [row] = json.loads(done.stdout)
        self.assertEqual((0.25, 'ms'), (row['value'], row['unit']))

    def test_many_repeats_make_a_narrow_table_and_keep_their_names(self):
        names = [f'monday-morning-{n}.txt' for n in range(30)]
        for sent, name in enumerate(names, 3):
            text = outputs.PING.replace('4 packets', f'{sent} packets')
            (self.folder / name).write_text(text)
        command = f'import --case stock {" ".join(names)}'
        for options in '--output out', '--sort-column value':
            table = self.bench(f'{command} {options}').stdout
            self.assertRegex(table, 'stock .* 30 runs.* 0 to 90.62% lost')
            self.assertLess(max(map(len, table.splitlines())), 110)
        [row] = json.loads(self.bench(f'{command} -f json').stdout)
        self.assertEqual(', '.join(names), row['file'])
        self.bench('report out --format html')
        page = (self.folder / 'out/report.html').read_text()
        self.assertIn(f'<p>stock, ping: {row["file"]}</p>', page)

    def test_every_bad_file_is_named_and_nothing_is_written(self):
        (self.folder / 'a').touch()
        done = self.bench('import a ping.txt b --output out', status=2)
        self.assertIn('a: empty', done.stderr)
        self.assertIn('b: No such file', done.stderr)
        self.assertEqual('', done.stdout)
        self.assertFalse((self.folder / 'out').exists())

    def test_it_says_where_an_earlier_result_went(self):
        self.bench('import ping.txt --output .')
        done = self.bench('import ping.txt --output .')
        self.assertIn('result.1.json', done.stderr)

    def test_an_output_that_is_a_file_is_an_error(self):
        done = self.bench('import ping.txt --output ping.txt', status=2)
        self.assertIn('cannot write', done.stderr)

    def test_a_missing_or_unknown_command_lists_the_commands(self):
        for arguments in '', 'improt':
            self.assertIn('import', self.bench(arguments, status=2).stderr)

    def test_without_the_extra_it_says_how_to_install_it(self):
        done = self.bench('import ping.txt', 2, "sys.modules['rich'] = None")
        self.assertIn("/os-vif-internalport[bench]'", done.stderr)

    def test_validate_lists_the_good_and_names_the_bad(self):
        (self.folder / 'bad.yaml').write_text('titel: x')
        done = self.bench('validate -f json density bad.yaml', status=2)
        self.assertEqual(22, json.loads(done.stdout)[0]['cases'])
        self.assertIn("bad.yaml:1: unknown key 'titel'", done.stderr)

    def test_a_scenario_without_a_deployment_runs_from_here(self):
        (self.folder / 's.yaml').write_text(
            'execution: {tests: [{class: flent, method: ping, host: 127.0.0.1}'
            ', {class: shell, program: touch ran}]}'
        )
        self.bench('run s.yaml --allow-hosts', status=2)
        self.assertFalse((self.folder / 'ran').exists())
        self.bench(
            'run s.yaml --allow-hosts --allow-shell --time 1 --rounds 1 '
            '--output o'
        )
        self.assertTrue((self.folder / 'ran').exists())
        measures = [
            s.cell.measure for s in store.read(self.folder / 'o').series
        ]
        self.assertEqual(
            ['ping', 'ping-loss', 'duration'], [each.name for each in measures]
        )

    def test_compare_exits_1_on_a_regression_which_report_draws(self):
        for name, ms in ('old', '0.250'), ('new', '0.290'):
            (self.folder / name).mkdir()
            text = outputs.PING.replace('0.250', ms)
            (self.folder / name / 'ping.txt').write_text(text)
            self.bench(f'import {name}/ping.txt --output {name}')
        self.bench('compare old new --threshold 20')
        done = self.bench('compare old new --output both', status=1)
        self.assertIn('REGRESSION', done.stdout)
        self.bench('report both --format html')
        self.assertIn(
            '1 regression', (self.folder / 'both/report.html').read_text()
        )

    def test_ctrl_c_exits_quietly(self):
        done = self.bench('import ping.txt', 130, INTERRUPT)
        self.assertEqual('', done.stderr)
