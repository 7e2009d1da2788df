# SPDX-License-Identifier: Apache-2.0
import pathlib
import re
import subprocess

import fixtures
import testtools

from os_vif_internalport.contract import view
from os_vif_internalport.operate import metrics
from os_vif_internalport.operate import status

HERE = pathlib.Path(__file__).parent


class PromtoolTest(testtools.TestCase):
    def promtool(self, *arguments, **options):
        done = subprocess.run(
            ['promtool', *arguments], capture_output=True, text=True, **options
        )
        self.assertEqual(0, done.returncode, done.stdout + done.stderr)

    def test_the_alerts_fire_when_they_should(self):
        self.promtool('test', 'rules', HERE / 'alerts_test.yaml')

    def test_the_file_is_well_formed_and_has_all_that_the_alerts_use(self):
        path = pathlib.Path(self.useFixture(fixtures.TempDir()).path, 'a.prom')
        figures = metrics.Metrics(str(path))
        figures.count_ports(status.Status((), view.Blind('no')))
        figures.write()

        self.promtool('check', 'metrics', input=path.read_text())
        alerts = (HERE.parents[2] / 'etc/prometheus/alerts.yaml').read_text()
        # Those of the BPF firewall meet its own file in tests/operate.
        for name in re.findall(r'internalport_(?!bpf)\w+|\w+="\w+"', alerts):
            self.assertIn(name, path.read_text())
