# SPDX-License-Identifier: Apache-2.0
"""The manual's way out of the BPF firewall without the package."""

import pathlib
import re
import shutil

import fixtures

from os_vif_internalport.bench.lab.sandbox import programs
from tests.bpf import case
from tests.bpf import cloud as cloud_
from tests.bpf import frames
from tests.bpf import host

PAGE = pathlib.Path(__file__).parents[2] / 'doc/source/admin/rescue.rst'
LOOK, RECIPE, *_ = re.findall(r':: bash\n\n((?: {3}.*\n)+)', PAGE.read_text())


class RescueTest(case.GuestTestCase):
    filters_bridges = True

    def type(self, script):
        with self.host.inside():
            return programs.run('bash', '-ec', script)

    def test_tc_ip_and_nft_alone_leave_the_ports_to_iptables(self):
        only = pathlib.Path(self.useFixture(fixtures.TempDir()).path)
        for name in ('tc', 'ip', 'nft'):
            (only / name).symlink_to(shutil.which(name))
        self.host.start_agent(host.BPF, self.cloud)
        connection = self.connect(80)
        self.assertIn(f'ip6tables lacks tap{self.short_id}', self.type(LOOK))

        self.cloud.rules['web'].append(cloud_.rule('ingress', 'udp', (22, 22)))
        self.host.start_agent(host.STOCK, self.cloud)
        self.assertEqual('', self.type(LOOK))
        self.assertFiltered()
        for _ in range(2):
            self.type(f'PATH={only}\n{RECIPE}')

        self.assertNotRegex(
            self.type(
                'nft list tables; tc qdisc; ip link; '
                f'tc filter show dev tap{self.short_id} ingress'
            ),
            r'bpf|clsact|group \d',
        )
        self.assertEqual([True], self.host.passes(connection.tcp(frames.ACK)))
        self.assertGoOn(connection)
        self.assertEqual([True, True, True, False], self.probe())
        self.host.make_anew(self.port_id, 'qvb')
        self.assertEqual([True, True, True, False], self.probe())
