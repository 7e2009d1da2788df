# SPDX-License-Identifier: Apache-2.0
"""What one SLA says of one record."""

import fixtures
import testtools

from os_vif_internalport.bench.scenario import sla
from tests.unit.bench.scenario import files

TITLE = 'Bandwidth between the web and database tiers over one router (TCP)'


def judge(condition, record):
    demand = sla.Sla(f'[mtu > 1] >> ({condition})')
    record = {'mtu': 1500, 'baseline': 'veth', **record}
    return demand.judge(record, 'TCP', {'bandwidth': 'Mbit/s'})


def ratio(*interval):
    names = (f'ratio.bandwidth.{end}' for end in ('low', 'avg', 'high'))
    return dict(zip(names, interval, strict=True))


class TestVerdicts(testtools.TestCase):
    def test_a_verdict_is_given_in_plain_words(self):
        check = judge(
            'stats.bandwidth.avg > 5000', {'stats.bandwidth.avg': 1370.123456}
        )
        self.assertEqual(
            'the mean bandwidth is 1,370 Mbit/s, and it must be above 5,000',
            check.summary,
        )
        self.assertEqual('stats.bandwidth.avg is 1,370', check.detail)

    def test_rounding_does_not_hide_why_it_failed(self):
        for value, shown in (99.9996, '99.9996'), (100.0, '100'):
            check = judge('stats.x.avg > 100', {'stats.x.avg': value})
            self.assertEqual(f'stats.x.avg is {shown}', check.detail)

    def test_it_is_too_noisy_only_if_the_interval_holds_a_pass(self):
        for passed, is_too_noisy, interval in (
            (True, False, (1.1, 1.2, 1.3)),
            (False, True, (0.7, 0.9, 1.3)),
            (False, False, (0.7, 0.8, 0.9)),
        ):
            check = judge('ratio.bandwidth.low > 1', ratio(*interval))
            self.assertEqual(
                (passed, is_too_noisy), (check.passed, check.is_too_noisy)
            )

    def test_a_record_that_is_not_selected_has_no_verdict(self):
        self.assertIsNone(judge('mtu > 2', {'mtu': 0}))

    def test_a_pattern_that_would_run_for_years_is_stopped(self):
        self.useFixture(
            fixtures.MockPatchObject(sla, '_MATCH_TIMEOUT_S', 0.01)
        )
        check = judge("test & '(a|aa)+$'", {'test': 'a' * 200 + '!'})
        self.assertFalse(check.passed)
        self.assertIn('the pattern takes over', check.detail)


class TestFiles(files.TestCase):
    def test_a_repeat_within_a_repeat_gets_its_answer(self):
        swaps = ('title: TCP', f'title: {TITLE}', "type == 'agent'")
        self.assertRefused(
            11, 'selects nothing', *swaps, "test & '([A-Za-z]+ ?)+$'"
        )

    def test_the_file_name_that_shaker_adds_changes_nothing(self):
        self.assertEqual(self.read(), self.read(more='file_name: /a.yaml\n'))
