# SPDX-License-Identifier: Apache-2.0

import io

import fixtures
import msgspec
import testtools

from os_vif_internalport.bench.lab.network import fabrics
from os_vif_internalport.bench.lab.network import switch
from os_vif_internalport.bench.lab.sandbox import errors
from os_vif_internalport.bench.lab.sandbox import namespaces
from os_vif_internalport.bench.measure import rounds
from os_vif_internalport.bench.measure import study
from os_vif_internalport.bench.measure import summary
from os_vif_internalport.bench.report import fabrics as report
from os_vif_internalport.bench.results import model
from os_vif_internalport.bench.traffic import flows

MBIT_S = {
    'veth': (1000, 1000),
    'veth-no-offloads': (125, 125),
    'internal': (1050, 1050),
    'ovs': (1100, 1100),
    'control': (1049, 1051),
}


def result_of(figures, clock='instruction'):
    method = model.Method(rounds=2, seconds=1, seed=0)
    plan = fabrics.plan([*figures], [fabrics.VM_TO_VM], ['tcp'], method)
    seen = [
        rounds.Observation(
            index, number, (dict.fromkeys(step.test.stats, flows.Figure(x)),)
        )
        for index, step in enumerate(plan.steps)
        for number, x in enumerate(figures[step.case.name], 1)
    ]
    return summary.summarise(
        sent(plan, study.Study),
        [sent(each, rounds.Observation) for each in seen],
        model.HostFacts('6.12', '3.1', 'kernel', clock, 1500),
    )


def sent(message, kind):
    """Return it as it arrives across the lab's boundary."""
    return msgspec.json.decode(msgspec.json.encode(message), type=kind)


class SummaryTest(testtools.TestCase):
    def test_every_baseline_is_a_fabric(self):
        for fabric in fabrics.FABRICS.values():
            self.assertLessEqual(set(fabric.baselines), set(fabrics.FABRICS))

    def test_a_ratio_needs_its_baseline_to_have_been_chosen(self):
        [ratio] = result_of({'internal': (6, 6), 'ovs': (8, 8)}).ratios
        self.assertEqual('ovs', ratio.baseline.case)
        self.assertAlmostEqual(0.75, ratio.value)

    def test_a_run_cut_short_is_partial_and_claims_no_ratio(self):
        result = result_of({'internal': (6, 6), 'veth': (8,), 'ovs': ()})
        self.assertEqual((True, ()), (result.partial, result.ratios))

    def test_in_a_pipe_a_sentence_stays_on_one_line(self):
        self.useFixture(fixtures.EnvironmentVariable('COLUMNS'))
        stream = io.StringIO()
        with fixtures.MonkeyPatch('sys.__stdout__', stream):
            report.show(result_of(MBIT_S), stream)
        self.assertRegex(stream.getvalue(), 'The large gain .* Linux 3.9')

    def test_the_table_sets_today_beside_2013(self):
        stream = io.StringIO()
        report.show(result_of(MBIT_S), stream)
        lines = [' '.join(s.split()) for s in stream.getvalue().splitlines()]
        self.assertIn(
            'internal 1,050 veth 1.050 (1.050-1.050) 21.2 6.2', lines
        )
        self.assertIn(
            'Over a veth without offloads (2013) vm-to-vm 8.4 (8.4-8.4)', lines
        )


class GuardTest(testtools.TestCase):
    def test_a_switch_refuses_to_exist_outside_the_lab(self):
        self.useFixture(
            fixtures.EnvironmentVariable(namespaces.DATAPATH_VARIABLE)
        )
        error = self.assertRaises(errors.LabError, switch.Switch, 'unused')
        self.assertIn('only in the lab', str(error))
