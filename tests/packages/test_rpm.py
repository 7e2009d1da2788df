# SPDX-License-Identifier: Apache-2.0
"""The rpm, its SELinux module and its drop-in, with Debian's tools."""

import re

import testtools

from tests.packages import debian

NAME = 'python3-os-vif-internalport'
BUILD = """packaging/build rpm --nodeps --define 'python3 /usr/bin/python3' \\
    --define 'python3_sitelib /usr/lib/python3/dist-packages' \\
    --define '_unitdir /usr/lib/systemd/system'"""
HELPER = '/usr/libexec/os-vif-internalport/enable-bridge-firewall'
RDO_SCRIPT = '/usr/bin/neutron-enable-bridge-firewall.sh'


class RpmTest(testtools.TestCase):
    def setUp(self):
        super().setUp()
        self.builder = debian.builder(BUILD)

    def install(self):
        root = debian.compute_host(self, self.builder)
        # rpm knows nothing of what dpkg has installed.
        root.run(
            'apt-get update; apt-get install --yes python3-prometheus-client; '
            f'rpm --install --nodeps old/{NAME}-*.rpm',
            is_online=True,
        )
        return root

    def test_life_on_a_compute_host(self):
        debian.run_installed(self.install(), 'RpmTest')

    def test_the_module_allows_nothing_until_a_boolean_is_set(self):
        policy = self.builder.run(
            'rpm2archive - <old/*-selinux-*.rpm | tar -xzO --wildcards "*.pp" '
            '| /usr/libexec/selinux/hll/pp'
        )
        self.assertEqual(
            [
                '(boolean os_vif_internalport_bpf false)',
                '(boolean os_vif_internalport_indexed false)',
            ],
            sorted(re.findall(r'\(boolean .*', policy)),
        )
        allowed = {}
        for statement in re.split(r'^(?=\()', policy, flags=re.M):
            heading = statement.partition('\n')[0]
            for rule in re.findall(r'\(allow (\w+ \w+) \((\w+)', statement):
                allowed[' '.join(rule)] = re.findall(r'port_(\w+)', heading)
        self.assertEqual(
            {
                'neutron_t self bpf': ['bpf'],
                'neutron_t self capability2': ['bpf'],
                'neutron_t self netlink_netfilter_socket': ['indexed', 'bpf'],
            },
            allowed,
        )

    def test_systemd_runs_our_script_in_the_place_of_rdos(self):
        dump = self.install().run(f"""
            unit=/usr/lib/systemd/system/neutron-openvswitch-agent.service
            printf '%s\\n' '[Service]' ExecStartPre={RDO_SCRIPT} \\
                ExecStart=/usr/bin/neutron-openvswitch-agent >$unit
            SYSTEMD_LOG_LEVEL=debug systemd-analyze verify $unit
        """)
        self.assertEqual(
            [HELPER, '/usr/bin/neutron-openvswitch-agent'],
            re.findall(r'Command Line: (.*)', dump),
        )

    def test_only_bpf_hybrid_starts_without_br_netfilter(self):
        root = self.install()

        def starts(has_module, own, later=None):
            return 'yes' in root.run(f"""
                ln -sf {str(has_module).lower()} {RDO_SCRIPT}
                cd /etc/neutron
                rm -rf conf.d
                choose() {{ echo "[securitygroup]\nfirewall_driver = $1"; }}
                choose {own} >plugins/ml2/openvswitch_agent.ini
                for driver in {later or ''}; do
                    mkdir -p conf.d/neutron-openvswitch-agent
                    choose $driver >conf.d/neutron-openvswitch-agent/a.conf
                done
                if {HELPER}; then echo yes; fi
            """)

        self.assertTrue(starts(True, 'iptables_hybrid'))
        self.assertFalse(starts(False, 'iptables_hybrid'))
        self.assertFalse(starts(False, 'iptables_hybrid_indexed'))
        self.assertTrue(starts(False, 'bpf_hybrid'))
        self.assertTrue(starts(False, 'iptables_hybrid', 'bpf_hybrid'))
        self.assertFalse(starts(False, 'bpf_hybrid', 'iptables_hybrid'))
