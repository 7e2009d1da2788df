# SPDX-License-Identifier: Apache-2.0
"""The HTML report, in Chromium."""

import pathlib

import fixtures
from selenium import webdriver
import testtools

from os_vif_internalport.bench.report import formats
from tests.functional.bench.lab import lab
from tests.unit.bench.results import made

TITLE = '</title><script>document.title = "ran"</script><b>'

# How many pixels of each chart have a colour, as its lines and dots do.
COLOURED = """
return [...document.images].map(image => {
    const canvas = new OffscreenCanvas(400, 300).getContext('2d');
    canvas.drawImage(image, 0, 0, 400, 300);
    const bytes = canvas.getImageData(0, 0, 400, 300).data;
    return bytes.filter(
        (red, at) => at % 4 == 0 && Math.abs(red - bytes[at + 2]) > 80).length;
});
"""
# How far down the bars and the verdict end, and how far right anything does.
LAYOUT = """
const box = element => element.getBoundingClientRect();
return [
    box(document.querySelector('#bars')).bottom,
    box(document.querySelector('#answer strong')).bottom,
    Math.max(...[...document.all].map(element => box(element).right))];
"""


BARS = """
return [...document.querySelectorAll('.bar')].map(
    bar => bar.getBoundingClientRect().width);
"""


class BrowserTest(testtools.TestCase):
    def open(self, result):
        folder = pathlib.Path(self.useFixture(fixtures.TempDir()).path)
        [page] = formats.write(result, folder, ['html'])
        options = webdriver.ChromeOptions()
        for flag in (
            'headless',
            'no-sandbox',
            'disable-background-networking',
        ):
            options.add_argument(f'--{flag}')
        service = webdriver.ChromeService('/usr/bin/chromedriver')
        browser = self.enterContext(webdriver.Chrome(options, service))
        browser.get(page.as_uri())
        return browser

    def assert_fits(self, browser, width):
        screen = {'width': width, 'height': 800}
        browser.execute_cdp_cmd(
            'Emulation.setDeviceMetricsOverride',
            screen | {'deviceScaleFactor': 1, 'mobile': False},
        )
        bars, verdict, right = browser.execute_script(LAYOUT)
        self.assertLess(bars, verdict)
        self.assertLess(verdict, 800)
        self.assertLessEqual(right, width)

    # In the lab, neither the page nor Chromium has a network.
    @lab.inside
    def test_charts_draw_and_a_script_in_the_title_stays_text(self):
        browser = self.open(made.full(TITLE))
        self.assertEqual(TITLE, browser.title)
        self.assertEqual(TITLE, browser.find_element('tag name', 'h1').text)
        self.assertEqual(
            [], browser.find_elements('css selector', 'script, b')
        )
        self.assertIn('FAILED', browser.find_element('id', 'answer').text)
        pixels = browser.execute_script(COLOURED)
        self.assertEqual([True] * 6, [count > 20 for count in pixels], pixels)
        self.assertEqual([], browser.get_log('browser'))

        for width in (1100, 500, 360):
            self.assert_fits(browser, width)

    @lab.inside
    def test_the_firewalls_fill_the_first_screen_on_one_scale(self):
        browser = self.open(made.quickstart())
        for width in (1100, 800, 360):
            self.assert_fits(browser, width)
            self.assertIn(
                '21.0 times', browser.find_element('id', 'bars').text
            )
            empty, *_, full, _, _, longest = browser.execute_script(BARS)
            self.assertAlmostEqual(0.08, full / empty, delta=0.005)
            self.assertGreater(longest, 250)
