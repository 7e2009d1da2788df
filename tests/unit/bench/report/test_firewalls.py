# SPDX-License-Identifier: Apache-2.0
"""The report of a run like the quickstart's."""

import dataclasses
import io

from docutils import core
import testtools

from os_vif_internalport.bench.lab.network import fabrics
from os_vif_internalport.bench.report import bars
from os_vif_internalport.bench.report import charts
from os_vif_internalport.bench.report import conclusion
from os_vif_internalport.bench.report import fabrics as terminal
from os_vif_internalport.bench.report import firewalls
from os_vif_internalport.bench.report import pages
from os_vif_internalport.bench.results import model
from tests.unit.bench.results import made

BPF, NATIVE = 'BPF with the internal port', "Neutron's native firewall"


class TestFirewalls(testtools.TestCase):
    def test_it_opens_with_their_packet_rates_by_the_number_of_ports(self):
        panels, _ = bars.opening(made.quickstart())
        self.assertEqual(
            [(model.UDP, f'{n} other ports') for n in (0, 30, 200)],
            [(panel.cell.measure, panel.case) for panel in panels],
        )
        self.assertEqual(
            [('Stock', 80), ('The index', 900), (BPF, 1680), (NATIVE, 1750)],
            [(bar.label, round(bar.value)) for bar in panels[-1].bars],
        )
        self.assertEqual(
            'Better: 21.0 times (20.9 to 21.1)', panels[-1].bars[2].change.text
        )

    def test_the_answer_has_the_other_baselines(self):
        cost, native, link, tally, *_ = conclusion.findings(made.quickstart())
        self.assertRegex(cost, 'Stock beside 200 .* empty host.* Worse: −92%')
        self.assertRegex(native, f'{BPF}, against {NATIVE}.* Worse: −4.0%')
        self.assertRegex(link, r'internal port alone.* Better: \+4.0%')
        self.assertEqual('Of 20 comparisons: 18 better, 2 worse.', tally)

    def test_the_table_has_each_over_stocks_empty_host(self):
        table = firewalls.table(made.quickstart())
        self.assertEqual(
            ('Stock', 'The index', BPF, NATIVE), tuple(table.headings[3:])
        )
        self.assertEqual(
            ['vm-to-vm', 'udp', '200', '0.08', '0.90', '1.68', '1.75'],
            [cell.split()[0] for cell in table.rows[2]],
        )

    def test_of_many_hosts_the_emptiest_and_the_fullest_are_drawn(self):
        panels, legend = bars.opening(made.quickstart((0, 5, 10, 30, 200)))
        self.assertEqual(
            ['0', '10', '30', '200'], [p.case.split()[0] for p in panels]
        )
        self.assertIn('4 of 5', legend)

    def test_every_kind_of_the_lab_has_a_name_in_words(self):
        for kind in fabrics.CROWDED:
            if fabrics.crowded_names([kind], [1])[-1] != kind:
                self.assertNotEqual(kind, firewalls.name(kind))

    def test_a_run_without_a_second_firewall_opens_with_the_link(self):
        panels, _ = bars.opening(made.quickstart([0], ['ovs-alone']))
        self.assertEqual('Ours', panels[0].bars[1].label)

    def test_a_run_that_stopped_in_its_first_round_claims_no_ratio(self):
        whole = made.quickstart()
        some = tuple(
            dataclasses.replace(series, samples=series.samples[:1])
            for series in whole.series
            if not series.cell.case.startswith('stock')
        )
        result = dataclasses.replace(whole, series=some, ratios=())
        panels, _ = bars.opening(result)
        self.assertEqual({None}, {b.change for p in panels for b in p.bars})
        self.assertEqual([], conclusion.findings(result))
        self.assertEqual(['–'] * 3, firewalls.table(result).rows[0][3:])

    def test_rst_and_the_terminal_have_the_fullest_host_too(self):
        result, stream = made.quickstart(), io.StringIO()
        terminal.show(result, stream)
        self.assertRegex(stream.getvalue(), rf'{BPF} +21.00 \(')
        page = core.publish_doctree(
            pages.rst(result)['report.rst'].decode(),
            settings_overrides={'halt_level': 2},
        ).astext()
        self.assertIn(f'{BPF}: 1,680 packets/s. Better: 21.0 times', page)
        self.assertRegex(page, 'Not drawn.*retransmits')
        self.assertEqual(1, page.count('retransmits (lower'))


class TestCharts(testtools.TestCase):
    def test_each_dot_has_its_figure(self):
        [axes] = charts.ratios(made.quickstart())[0].draw().axes
        labels = [text.get_text() for text in axes.texts]
        self.assertIn('bpf+200\nover stock+200: 21.00', labels)

    def test_where_lines_are_left_out_the_fullest_host_stays(self):
        [legend] = charts.time_series(made.quickstart())[0].draw().legends
        labels = {text.get_text().strip() for text in legend.texts}
        self.assertLessEqual({'internal', 'bpf+200', 'native+200'}, labels)
