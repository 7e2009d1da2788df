# SPDX-License-Identifier: Apache-2.0
import csv
import pathlib
import re

import testtools

from os_vif_internalport.contract import verdict
from os_vif_internalport.operate import advice

FIGURES = pathlib.Path(__file__).parents[3] / 'doc/source/performance/bpf.rst'


class AdviceTest(testtools.TestCase):
    def test_bpf_gains_over_the_index_what_the_manual_has_measured(self):
        rows = re.findall(r'^   (\d+, .*\))$', FIGURES.read_text(), re.M)
        self.assertEqual(3, len(rows))
        for row in csv.reader(rows):
            others, _, index, bpf, _ = (float(x.split()[0]) for x in row)
            usual = verdict.Effort(rules=0, own_rules=3.5, has_shortcut={})
            rules = advice.of([usual], int(others) + 2, False).rules_with_index
            expected = advice.Advice(rules, 0, rules).gain_with_bpf_and_link
            self.assertAlmostEqual(1, expected * index / bpf, delta=0.1)
