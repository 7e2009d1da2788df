# SPDX-License-Identifier: Apache-2.0
"""``internalport rehearse --firewall bpf_hybrid``."""

import pathlib
import re
import subprocess
import sys

import fixtures

from os_vif_internalport.bench.lab.sandbox import programs
from os_vif_internalport.bpf import programs as bpf_programs
from os_vif_internalport.bpf.driver import conntrack_helpers
from tests.bpf import case
from tests.bpf import host

REHEARSE = """
import sys
from os_vif_internalport.cmd import internalport
{}
sys.exit(internalport.main(['rehearse', '--firewall', 'bpf_hybrid']))
"""
NO_LIBBPF = """
import ctypes
load = ctypes.CDLL
ctypes.CDLL = lambda name, **options: load(
    name and name.replace('libbpf', 'libabsent'), **options
)
"""
OTHER_OBJECT = """
import pathlib
from os_vif_internalport.bpf import programs
programs.OBJECT = pathlib.Path({!r})
"""
OTHER_NEUTRON = """
from neutron.agent.linux import iptables_manager
iptables_manager.IptablesManager.__init__ = lambda self, **options: {}['nat']
"""
OTHER_RULES = """
from os_vif_internalport.bpf.driver import hybrid
driver = hybrid.BpfHybridFirewallDriver
update = driver.update_security_group_rules
driver.update_security_group_rules = lambda self, group, rules: update(
    self, group, [{'direction': 'ingress', 'ethertype': 'IPv4'}]
)
from os_vif_internalport.bpf.driver import rehearsal
rehearsal._PATIENCE_S = 5
"""
EXIT = bytes.fromhex('9500000000000000')
JUMP_OUT = bytes.fromhex('0500ff7f00000000')

FTP = '-p tcp --dport 21 -j CT --helper ftp'
NFT_TABLE = """
table inet site {{
    ct helper tftp {{ type "tftp" protocol udp; }}
    counter seen {{ }}
    chain helped {{ udp dport 69 ct helper set "tftp"; }}
    chain between {{ jump helped; }}
    chain input {{ type filter hook input priority 0; goto between; }}
    chain forward {{
        type filter hook forward priority 0; counter name "seen"; {}
    }}
}}
"""


class RehearsalTest(case.GuestTestCase):
    def rehearse(self, status, fault=''):
        with self.host.inside():
            done = subprocess.run(
                [sys.executable, '-c', REHEARSE.format(fault)],
                capture_output=True,
                text=True,
                timeout=host.PATIENCE_S,
            )
        self.assertEqual(status, done.returncode, done.stdout + done.stderr)
        return done.stdout

    def state(self):
        listed = [
            self.host.run(command)
            for command in (
                'nft --stateless list ruleset',
                'ip link',
                'ip netns',
                'tc qdisc',
                f'tc filter show dev qvb{self.short_id} egress',
                'find /run',
            )
        ]
        return re.sub(r'expires \w+', '', ''.join(listed))

    def test_it_changes_nothing_on_a_host_that_runs_the_firewall(self):
        self.host.start_agent(host.BPF, self.cloud)
        connections = self.connect_both_ways()
        before = self.state()
        self.assertIn('filters a port both ways', self.rehearse(0))
        self.assertEqual(before, self.state())
        self.assertGoOn(*connections)
        self.assertFiltered()

    def test_it_names_a_helper_and_a_missing_library(self):
        self.host.run(f'iptables -t raw -A PREROUTING {FTP}')
        said = self.rehearse(1, NO_LIBBPF)
        self.assertRegex(said, 'helpers are in use: the chain PREROUTING')
        self.assertRegex(said, 'would not start: .*libbpf')

    def test_it_gives_the_verifiers_reason(self):
        from_package = bpf_programs.OBJECT.read_bytes()
        path = pathlib.Path(self.useFixture(fixtures.TempDir()).path, 'bad.o')
        # The code comes first. Later tables may have the same bytes.
        path.write_bytes(from_package.replace(EXIT, JUMP_OUT, 1))
        said = self.rehearse(1, OTHER_OBJECT.format(str(path)))
        self.assertRegex(said, 'would not start: .*jump out of range')

    def test_it_fails_if_the_driver_does_not_suit_this_neutron(self):
        self.assertIn("KeyError('nat')", self.rehearse(1, OTHER_NEUTRON))

    def test_it_judges_by_packets(self):
        said = self.rehearse(1, OTHER_RULES)
        self.assertIn('passes that no ingress rule allows', said)
        self.assertIn('dropped that an egress rule allows', said)


class ConntrackHelpersTest(case.GuestTestCase):
    def in_use(self):
        with self.host.inside():
            return conntrack_helpers.in_use()

    def test_a_rule_of_iptables_counts_unless_it_is_the_hosts_own(self):
        for family in ('iptables', 'ip6tables'):
            for kind in ('nft', 'legacy'):
                raw = f'{family}-{kind} -t raw'
                self.host.run(f'{raw} -N site')
                self.host.run(f'{raw} -A site {FTP}')
                self.host.run(f'{raw} -A OUTPUT -j site')
                self.host.run(f'{raw} -A PREROUTING -j CT --zone 7')
                self.assertEqual([], self.in_use())
                self.host.run(f'{raw} -A PREROUTING -j site')
                self.assertEqual(
                    [f'the chain site of the raw table of {family}'],
                    self.in_use(),
                )
                self.host.run(f'{raw} -F')

    def test_a_rule_of_nftables_counts_unless_it_is_the_hosts_own(self):
        by_map = 'ct helper set udp dport map { 69 : "tftp" };'
        for rule, chains in (
            ('', []),
            ('jump between;', ['helped']),
            (by_map, ['forward']),
        ):
            with self.host.inside():
                script = 'flush ruleset' + NFT_TABLE.format(rule)
                programs.run('nft', '-f', '-', stdin=script)
            self.assertEqual(
                [f'the chain {c} of the nftables table site' for c in chains],
                self.in_use(),
            )

    def test_a_module_counts_where_an_old_kernel_assigns_it_unasked(self):
        folder = pathlib.Path(self.useFixture(fixtures.TempDir()).path)
        sysctl = folder / 'nf_conntrack_helper'
        self.patch(conntrack_helpers, '_AUTOMATIC', sysctl)
        self.patch(conntrack_helpers, '_MODULES', folder)
        sysctl.write_text('1\n')
        self.assertEqual([], self.in_use())
        (folder / 'nf_conntrack_ftp').mkdir()
        self.assertEqual(
            ['nf_conntrack_ftp with nf_conntrack_helper = 1'], self.in_use()
        )
        sysctl.write_text('0\n')
        self.assertEqual([], self.in_use())
