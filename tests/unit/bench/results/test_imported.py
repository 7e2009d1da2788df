# SPDX-License-Identifier: Apache-2.0
"""From two sets of saved files to their comparison."""

import contextlib
import dataclasses
import pathlib

import fixtures
import testtools

from os_vif_internalport.bench.results import comparison
from os_vif_internalport.bench.results import model
from os_vif_internalport.bench.traffic import saved
from tests.unit.bench.results import made
from tests.unit.bench.traffic import outputs


def tcp(mbit_s, **test):
    return outputs.dump(outputs.iperf3_tcp(mbit_s, **test))


def udp(size):
    return outputs.dump(outputs.iperf3_udp()).replace(': 32\n', f': {size}\n')


def ping(answered, ms):
    return (
        f'100 packets transmitted, {answered} received, '
        f'{100 - answered}% packet loss\n'
        f'rtt min/avg/max/mdev = {ms}/{ms}/{ms}/0 ms\n'
    )


def outcomes(old, new):
    return [
        (change.outcome, change.is_regression)
        for change in comparison.compare(old, new).comparison.changes
    ]


def differences(old, new):
    found = comparison.compare(old, new).comparison.differences
    return [(each.old, each.new) for each in found]


class TestCase(testtools.TestCase):
    def load(self, case=None, **files):
        with contextlib.chdir(self.useFixture(fixtures.TempDir()).path):
            for name, text in files.items():
                pathlib.Path(name).write_text(text)
            return saved.import_files(files, case=case)


class TestNames(TestCase):
    def test_files_of_other_names_are_paired_by_what_they_measure(self):
        old = self.load(before=tcp(80), echo=ping(100, 1))
        new = self.load(delay=ping(100, 1), after=tcp(40))
        self.assertEqual(
            [('worse', True), ('same', False), ('same', False)],
            outcomes(old, new),
        )
        notes = comparison.compare(old, new).notes
        self.assertIn('after is compared with before.', notes)

    def test_a_file_with_no_counterpart_is_still_missing(self):
        old = self.load(a=tcp(80), b=tcp(80))
        self.assertEqual(
            [('same', False), ('missing', True)],
            outcomes(old, self.load(a=tcp(80))),
        )

    def test_a_pairing_is_never_guessed(self):
        two, one = self.load(a=tcp(80), b=tcp(9)), self.load(c=tcp(80))
        for pair in (two, one), (one, two):
            with testtools.ExpectedException(
                comparison.IncomparableError, '.*--case'
            ):
                comparison.compare(*pair)


class TestRounds(TestCase):
    def test_repeats_are_rounds_whose_noise_counts(self):
        old = self.load('old', a=tcp(60), b=tcp(80), c=tcp(100))
        new = self.load('new', d=tcp(50) + tcp(70), e=tcp(90))
        self.assertEqual(
            [50, 70, 90], [s.value for s in new.series[0].samples]
        )
        self.assertEqual([('same', False)], outcomes(old, new))

    def test_unlike_runs_of_a_log_are_cases_of_their_own(self):
        log = tcp(80) + tcp(9, reverse=1) + tcp(70) + udp(32) + udp(64)
        self.assertEqual(
            [('log', 2), ('log (2)', 1), ('log', 1), ('log (2)', 1)],
            [(s.cell.case, len(s.samples)) for s in self.load(log=log).series],
        )

    def test_unlike_runs_are_not_pooled(self):
        with testtools.ExpectedException(
            saved.BadFilesError, r'b: no repeat of a.*datagram_bytes \(32 and'
        ):
            self.load('both', a=udp(32), b=udp(1400))


class TestSettings(TestCase):
    def test_the_size_of_the_datagrams_is_a_setting(self):
        self.assertEqual(
            [('32', '1400')],
            differences(self.load(a=udp(32)), self.load(b=udp(1400))),
        )

    def test_text_shows_the_size_but_its_rounding_is_no_difference(self):
        def sized(received, sent):
            text = outputs.IPERF3_UDP.replace('25.0 K', f'{received} M')
            return self.load(a=text.replace('31.2 K', f'{sent} M'))

        self.assertEqual([], differences(sized(1.10, 1.38), sized(1.11, 1.38)))
        self.assertEqual(
            [('~32', '~1442')],
            differences(self.load(a=outputs.IPERF3_UDP), sized(1.10, 1.38)),
        )


class TestLostPings(TestCase):
    def test_the_few_that_were_answered_make_nothing_better(self):
        whole, lossy = self.load(a=ping(100, 5)), self.load(a=ping(3, 4))
        self.assertEqual(
            [('lossy', False), ('worse', True)], outcomes(whole, lossy)
        )
        self.assertEqual(
            [('lossy', False), ('better', False)], outcomes(lossy, whole)
        )

    def test_an_import_of_an_earlier_version_has_its_loss_in_a_note(self):
        whole, lossy = (
            made.result(
                model.Series(
                    model.Cell('a', '', model.PING),
                    (model.Sample(1, ms),),
                    model.Source('a', 'ping', f'{answered} of 100 answered'),
                )
            )
            for answered, ms in ((100, 5), (3, 4))
        )
        self.assertTrue(comparison.compare(whole, lossy).has_failed)

    def test_a_run_may_lose_more_beside_a_load_than_when_idle(self):
        def run(loss, *load):
            return made.result(
                made.series('a', (1, 1, 1), model.PING),
                *([made.series('a', loss, model.PING_LOSS)] if loss else []),
                *load,
            )

        load = made.series('a', (9, 9, 9))
        in_turn = dataclasses.replace(run((3, 4, 5), load), command='fabrics')
        for has_failed, old, new in (
            (True, run((0, 0, 0)), run((3, 4, 5))),
            (True, run((0, 0, 0)), run((0, 97, 20))),
            (True, run(None), run((97, 97, 97))),
            (False, run((0, 0, 0)), run(None)),
            (False, run((0, 0, 0)), run((0, 1, 0))),
            (False, run((2, 9, 5)), run((4, 12, 6))),
            (False, run((0, 0, 0), load), run((3, 4, 5), load)),
            (True, run((0, 0, 0), load), run((90, 91, 92), load)),
            (True, run((0, 0, 0), load), in_turn),
        ):
            found = comparison.compare(old, new)
            self.assertEqual(has_failed, found.has_failed, new.series)
