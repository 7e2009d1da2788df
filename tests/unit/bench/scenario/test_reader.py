# SPDX-License-Identifier: Apache-2.0
import dataclasses

import hypothesis
from hypothesis import strategies as st
import yaml

from os_vif_internalport.bench.lab.network import layout
from os_vif_internalport.bench.scenario import document
from os_vif_internalport.bench.scenario import placement
from os_vif_internalport.bench.scenario import reader
from tests.unit.bench.scenario import files

seeded = hypothesis.settings(derandomize=True, database=None, deadline=None)
ROOMS = '[pair, single_room, compute_nodes: 2]'


class TestFile(files.TestCase):
    def test_line_ends_and_byte_order_marks_change_nothing(self):
        plain = self.read()
        self.assertEqual('Débit à deux', plain.title)
        for encoding in ('utf-8-sig', 'utf-16'):
            self.assertEqual(plain, self.read('\n', '\r\n', encoding=encoding))
        self.assertRefused(1, 'save it as UTF-8', encoding='latin-1')

    def test_a_fault_is_named_with_its_line_and_a_near_match(self):
        for line, cause, old, new in (
            (
                4,
                "did you mean 'accommodation'",
                'accommodation',
                'acommodation',
            ),
            (4, "did you mean 'single_room'", 'single_room', 'singel_room'),
            (8, "unknown class 'ipref3'.*'iperf3'", 'iperf3', 'ipref3'),
            (
                9,
                "time should be a whole number, not 'x'",
                'time: 5',
                'time: x',
            ),
            (9, 'whole number', 'time: 5', 'time: 5.0'),
            (9, 'below the limit', 'time: 5', 'time: 0'),
            (9, 'not like 1000M', 'time: 5', 'bandwidth: fast'),
            (9, 'should be a number', 'time: 5', 'bandwidth: .inf'),
            (9, 'parallel should be a number', 'time: 5', 'args: -P many'),
            (9, "'class' appears twice", 'time: 5', 'class: iperf'),
            (9, 'cannot read this value', 'time: 5', 'time: 2026-13-01'),
            (9, 'constructor', '5', '!!python/object/apply:os.getpid []'),
            (7, "'class' is a required", '      class: iperf3\n', ''),
            (3, "custom Heat template 'mine.hot'", 'l2.hot', 'mine.hot'),
            (4, 'env_file cannot be', '  acc', '  env_file: x\n  acc'),
            (
                9,
                "'SCTP_RR' cannot",
                'iperf3',
                'netperf\n      method: SCTP_RR',
            ),
        ):
            self.assertRefused(line, cause, old, new)

    def test_what_is_past_a_limit_is_refused(self):
        bomb = 'a0: &a0 [x, x]\n' + ''.join(
            f'a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n' for n in range(60)
        )
        mtus, rules = (str(list(range(1400, 1400 + n))) for n in (100, 51))
        self.assertRefused(r'\d+', 'aliases expanded', more=bomb)
        self.assertRefused(12, 'aliases expanded', more='x: &x [*x]')
        self.assertRefused(12, 'nest', more='x: ' + '[' * 200_000)
        self.assertRefused(
            12, '10,200 cells', more=f'matrix: {{mtu: {mtus}, rules: {rules}}}'
        )
        error = self.assertRaises(
            document.ScenarioError, self.read, more='#' * 10**6
        )
        self.assertIn('limit of 1 MB', str(error))

    def test_a_shell_test_and_a_named_host_need_their_flags(self):
        shell = ('iperf3', 'shell\n      program: id', 'bandwidth', 'duration')
        host = ('time: 5', 'host: 192.0.2.7')
        self.assertRefused(8, '--allow-shell', *shell, allows_hosts=True)
        self.assertRefused(9, '--allow-hosts', *host, allows_shell=True)
        self.assertEqual(
            'shell', self.read(*shell, allows_shell=True).tests[0].executor
        )
        self.assertRefused(2, 'no route to the host', *host, allows_hosts=True)
        cloud = dataclasses.replace(files.LAB, objection=lambda plan: None)
        allowed = {'allows_hosts': True, 'bed': cloud}
        self.assertEqual(
            '192.0.2.7', self.read(*host, **allowed).tests[0].host
        )
        crowd = ('compute_nodes: 2', 'density: 2')
        self.assertRefused(7, 'one iperf3 run', *host, *crowd, **allowed)

    def test_requests_and_responses_need_a_pair(self):
        cloud = dataclasses.replace(files.LAB, objection=lambda plan: None)
        self.assertRefused(
            7,
            'needs a pair',
            *('iperf3', 'netperf\n      method: TCP_RR'),
            *('time: 5', 'host: 192.0.2.7', 'bandwidth', 'transactions'),
            bed=cloud,
            allows_hosts=True,
        )

    def test_args_cannot_name_a_host_or_a_file(self):
        for args in ('-c 192.0.2.7', '--logfile=/x', '-Z -F /x', '-Zc ::1'):
            self.assertRefused(9, 'args: ', 'time: 5', f'args: "{args}"')
        [test] = self.read('time: 5', 'args: -Z --omit 1 -P2').tests
        self.assertEqual(
            ('--zerocopy', '--omit=1', '--parallel=2'), test.flows[0].arguments
        )

    def test_time_is_only_ever_shortened(self):
        for most, seconds in (None, 5), (2, 2), (9, 5):
            [test] = self.read(max_seconds=most).tests
            self.assertEqual(seconds, test.seconds)

    def test_a_stand_in_for_another_tool_is_noted(self):
        plan = self.read('iperf3', 'flent', 'bandwidth', 'tcp_download')
        self.assertIn(
            "flent's method tcp_download runs on iperf3 and ping.", plan.notes
        )

    def test_tests_of_one_title_stay_apart(self):
        plan = self.read(more='    - {title: TCP, class: iperf3}\n' * 2)
        self.assertEqual(3, len({test.title for test in plan.tests}))

    def test_the_shipped_studies_are_read_by_name(self):
        self.assertEqual(
            {'density': 22, 'east-west': 2, 'underlay': 35},
            {
                name: len(reader.read(name, files.LAB, reader.Choices()).cases)
                for name in reader.shipped()
            },
        )

    @seeded
    @hypothesis.given(
        st.sampled_from(['l2.hot', 'iperf3', '5', 'pair', ROOMS, '2', 'TCP']),
        st.recursive(
            st.none()
            | st.booleans()
            | st.integers()
            | st.floats()
            | st.text(),
            lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
            max_leaves=4,
        ),
    )
    def test_any_value_anywhere_is_read_or_refused(self, old, value):
        new = yaml.safe_dump([value], default_flow_style=True, width=10**6)
        try:
            self.assertTrue(self.read(old, new.strip()[1:-1]).measurements)
        except document.ScenarioError as error:
            self.assertRegex(str(error), r'mine.yaml:\d+: ')


class TestPlacement(files.TestCase):
    def placements(self, rooms, **zones):
        bed = dataclasses.replace(files.LAB, zones=zones)
        found = placement.placements(yaml.safe_load(rooms), bed)
        return ' '.join(f'{s.client}{s.server or ""}' for s in found)

    def test_pairs_sit_as_in_shaker(self):
        zones = {'a': 'x', 'b': 'x', 'c': 'y', 'd': 'y'}
        for rooms, expected in {
            '[pair, single_room]': 'ab cd',
            '[pair, single_room, compute_nodes: 3]': 'ab',
            '[pair, double_room, density: 2, compute_nodes: 2]': 'aa bb aa bb',
            '[pair, mixed_room]': 'ab bc cd da',
            '[pair, single_room, cross_az, zones: [x, y]]': 'ac bd',
            '[pair, single_room, best_effort, zones: ["y:d"]]': 'dd',
            '[pair, single_room, best_effort, compute_nodes: 9]': 'ab cd',
            '[alone, single_room, zones: [y]]': 'c d',
        }.items():
            self.assertEqual(expected, self.placements(rooms, **zones), rooms)

    def test_progressions(self):
        self.assertEqual((1, 2, 3), placement.levels('linear', 3))
        self.assertEqual((1, 2, 5, 11), placement.levels('quadratic', 11))
        self.assertEqual((4,), placement.levels(None, 4))

    def test_what_the_bed_lacks_is_refused_by_name(self):
        self.assertRefused(4, 'compute_nodes is 3.* has 2', ': 2', ': 3')
        self.assertRefused(4, "no zone 'nava'", ': 2', ': 2, zones: [nava]')
        self.assertRefused(4, 'needs 2 compute nodes', ': 2', ': 1')
        self.assertRefused(7, 'needs a host', 'pair', 'alone')


class TestMatrix(files.TestCase):
    def baselines(self, matrix):
        cases = self.read(more=f'matrix: {matrix}').cases
        return {case.name: case.baselines for case in cases}

    def test_without_one_ours_is_compared_with_stock(self):
        self.assertEqual(
            {'veth': (), 'internal+indexed': ('veth',)}, self.baselines('{}')
        )

    def test_stock_is_the_baseline_wherever_it_is_listed(self):
        self.assertEqual(
            {'internal': ('veth',), 'veth': ()},
            self.baselines('{link: [internal, veth]}'),
        )

    def test_a_case_is_over_stock_then_its_first_setting_then_the_hosts(self):
        found = self.baselines(
            '[{mtu: [1500, 9000]}, {link: host-to-host, mtu: 9000}]'
        )
        self.assertEqual(
            (
                'veth, MTU 9000',
                'internal+indexed, MTU 1500',
                'host-to-host, MTU 9000',
            ),
            found['internal+indexed, MTU 9000'],
        )

    def test_bpf_is_over_stock_then_the_native_firewall(self):
        found = self.baselines(
            '[{link: internal, firewall: bpf_hybrid}, {link: [veth, direct]},'
            '{link: veth, firewall: openvswitch}]'
        )
        self.assertEqual(
            ('veth', 'direct+native', 'veth+native'), found['internal+bpf']
        )
        for cause, block in (
            ('needs a Linux bridge', 'link: direct'),
            ('holds 300 ports with bpf_hybrid', 'neighbours: 200'),
        ):
            self.assertRefused(
                12, cause, more=f'matrix: {{firewall: bpf_hybrid, {block}}}'
            )

    def test_ipv6_is_an_axis_but_has_no_floating_ips(self):
        found = self.baselines('{ip_version: [4, 6]}')
        self.assertEqual(
            ('veth, IPv6', 'internal+indexed, IPv4'),
            found['internal+indexed, IPv6'],
        )
        self.assertRefused(12, 'ip_version 5', more='matrix: {ip_version: 5}')
        self.assertRefused(
            12,
            'floating',
            'l2',
            'l3_north_south',
            more='matrix: {ip_version: 6}',
        )

    def test_a_test_runs_for_each_combination_of_its_lists(self):
        plan = self.read(
            'time: 5', 'threads: [1, 4]\n      reverse: [off, on]'
        )
        self.assertEqual(
            {
                'TCP, threads 1, reverse off': ('--parallel=1',),
                'TCP, threads 1, reverse on': ('--reverse', '--parallel=1'),
                'TCP, threads 4, reverse off': ('--parallel=4',),
                'TCP, threads 4, reverse on': ('--reverse', '--parallel=4'),
            },
            {test.title: test.flows[0].arguments for test in plan.tests},
        )
        self.assertRefused(9, 'threads is 0', 'time: 5', 'threads: [1, 0]')
        self.assertRefused(
            11, 'has no stats.bandwidth', 'time: 5', 'udp: [off, on]'
        )
        lists = (
            f'{key}: {[*range(1, 101)]}'
            for key in ('mss', 'threads', 'bandwidth')
        )
        self.assertRefused(
            6, '1,000,000 tests', 'time: 5', '\n      '.join(lists)
        )

    def test_what_the_bed_cannot_vary_is_refused(self):
        cloud = dataclasses.replace(files.LAB, axes=('link',))
        userspace = layout.abilities('userspace', 'namespace')
        crowd = 'matrix: {neighbours: {count: 200, network: same}}'
        gre = 'matrix: {segmentation: gre}'
        self.assertRefused(
            12, 'cannot vary mtu', more='matrix: {mtu: 1500}', bed=cloud
        )
        self.assertRefused(12, 'kernel datapath', more=gre, bed=userspace)
        self.assertRefused(
            12, 'two hosts', ROOMS, '[pair, compute_nodes: 1]', more=gre
        )
        self.assertRefused(12, '253 guests at most', more=crowd)
