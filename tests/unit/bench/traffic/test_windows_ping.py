# SPDX-License-Identifier: Apache-2.0
"""Windows translates ping, and saves it in the code page of its language."""

import pathlib

import fixtures
import testtools

from os_vif_internalport.bench.traffic import saved
from tests.unit.bench.traffic import outputs

CODE_PAGES = {
    outputs.WINDOWS_PING: ('cp437',),
    outputs.RUSSIAN_PING: ('cp866', 'cp1251'),
    outputs.JAPANESE_PING: ('cp932',),
    outputs.TURKISH_PING: ('cp857', 'cp1254'),
}


class TestLanguages(testtools.TestCase):
    def read(self, text, encoding='utf-8'):
        path = pathlib.Path(self.useFixture(fixtures.TempDir()).path, 'f')
        path.write_text(text, encoding, newline='\r\n')
        result = saved.import_files([str(path)])
        return [series.samples[0].value for series in result.series]

    def refused(self, cause, text):
        error = self.assertRaises(saved.BadFilesError, self.read, text)
        self.assertIn(cause, str(error))

    def test_each_gives_its_mean_and_its_loss_in_any_encoding(self):
        for text, pages in CODE_PAGES.items():
            for encoding in ('utf-8', 'utf-16', *pages):
                self.assertEqual([25, 25], self.read(text, encoding), encoding)

    def test_text_that_a_shell_took_for_another_code_page_is_read(self):
        for text, (page, *_) in CODE_PAGES.items():
            garbled = text.encode(page).decode('cp437')
            self.assertEqual([25, 25], self.read(garbled, 'utf-16'), page)

    def test_notes_above_a_summary_are_no_lost_pings(self):
        text = 'A note\n' * 9 + outputs.TURKISH_PING
        self.assertEqual([25, 25], self.read(text))

    def test_a_routers_refusals_are_no_answers(self):
        head, _, refusal, *rest = outputs.RUSSIAN_PING.splitlines(True)
        self.refused('100% loss', ''.join([head, refusal * 4, *rest[2:-2]]))

    def test_a_cut_off_run_is_called_so(self):
        text = outputs.RUSSIAN_PING
        for end in 'Статистика', 'Приблизительное', '5 мсек':
            self.refused('cut off', text[: text.rindex(end)])

    def test_a_second_run_is_not_passed_over(self):
        for other in outputs.JAPANESE_PING, outputs.PING, outputs.IPERF3_TCP:
            self.refused('more than one run', outputs.RUSSIAN_PING + other)
