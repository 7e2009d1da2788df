# SPDX-License-Identifier: Apache-2.0
"""Subports of a trunk that Neutron has wired, under the BPF firewall."""

import json
import re
import types

from tests.cloud import cloud
from tests.cloud import configured
from tests.cloud import probe
from tests.cloud import test_migration

HOST, OTHER = cloud.COMPUTE2, cloud.COMPUTE1
#: These have been read. The classes that are left out need VLAN networks.
API_TESTS = (
    'test_trunk.TrunkTestJSON',
    'test_trunk.TrunksSearchCriteriaTest',
    'test_trunk_details.TestTrunkDetailsJSON',
    'test_trunk_negative.TrunkTestJSON',
)
NEEDS_VLANS = 'test_create_subport_invalid_inherit_network_segmentation_type'


def problems(host):
    listed = host.run('internalport', 'status', '-fjson', check=False).stdout
    return {
        row['port']: [each.partition(':')[0] for each in row['problems']]
        for row in json.loads(listed)
        if row['link'] == 'subport'
    }


@cloud.full_only
@cloud.bpf_only
class SubportTest(cloud.TestCase):
    """One subport has the guest's rules, and the other has none."""

    def setUp(self):
        super().setUp()
        network = cloud.api().network
        self.guest = guest = self.useFixture(cloud.Guest(HOST, 2, boots=False))
        self.ruled = guest.create_port()
        self.bare = guest.create_port(security_group_ids=[])
        self.trunk = network.create_trunk(port_id=guest.port.id)
        self.addCleanup(network.delete_trunk, self.trunk)
        self.addCleanup(guest.delete)
        self.add(self.ruled, 7)

    def add(self, port, vlan):
        subport = {'port_id': port.id, 'segmentation_type': 'vlan'}
        cloud.api().network.add_trunk_subports(
            self.trunk, [subport | {'segmentation_id': vlan}]
        )

    def remove(self, port):
        cloud.api().network.delete_trunk_subports(
            self.trunk, [{'port_id': port.id}]
        )

    def probe(self, subport):
        """Its packets are counted at its parent's tap, whatever their tag.

        They are flooded, so those to the open port also come by way of the
        guest's other ports. Only the closed one tells of a subport alone.
        """
        port = types.SimpleNamespace(
            id=self.guest.port.id,
            fixed_ips=subport.fixed_ips,
            mac_address=subport.mac_address,
        )
        return probe.Probe(port)

    def await_rules(self, host):
        wanted = {self.ruled.id: [], self.bare.id: []}
        cloud.wait_until(lambda: problems(host) == wanted, 'both have rules')

    def test_one_with_no_rules_gets_no_packet_whatever_happens(self):
        guest = self.guest
        with self.probe(self.ruled) as ruled, self.probe(self.bare) as bare:
            guest.boot()
            ruled.wait_until_passing()
            self.add(self.bare, 8)
            self.await_rules(HOST)

            # The parent keeps its veth, and the guest's other port does not.
            for kind in ('veth', 'internal'):
                HOST.run('internalport', 'convert', '--to', kind, check=False)
                self.assertEqual(kind, HOST.link_kind(guest.ports[1]))
                ruled.wait_until_passing()

            HOST.service('stop', cloud.AGENT)
            self.addCleanup(HOST.service, 'restart', cloud.AGENT)
            ruled.wait_until_closed()
            for port in (self.ruled, self.bare):
                self.remove(port)
            self.add(self.ruled, 8)
            self.add(self.bare, 7)
            HOST.service('start', cloud.AGENT)
            tag = ('ovs-vsctl', 'get', 'Port', f'spt-{self.bare.id[:11]}')
            cloud.wait_until(
                lambda: HOST.output(*tag, 'tag') == '7',
                'the ids are exchanged',
            )
            self.await_rules(HOST)
            ruled.wait_until_passing()

            test_migration.move(guest, OTHER)
            self.assertEqual(OTHER, guest.host)
            for port in guest.ports:
                test_migration.touch(port, OTHER)
            for port in (self.ruled, self.bare):
                cloud.api().network.update_port(port.id, name='moved')
            self.await_rules(OTHER)
            ruled.wait_until_passing()
        self.assert_filtered(ruled)
        self.assertEqual(0, bare.leaked)

    def test_the_rehearsal_names_those_that_a_switch_closes(self):
        self.add(self.bare, 8)
        with self.probe(self.bare) as bare:
            with configured.StockFirewall(HOST):
                self.guest.boot()
                cloud.wait_until(lambda: bare.leaked, 'stock passes it')
                both = dict.fromkeys(
                    (self.ruled.id, self.bare.id), ['unfiltered']
                )
                self.assertEqual(both, problems(HOST))
                said = HOST.output(
                    'internalport', 'rehearse', '--firewall', 'bpf_hybrid'
                )
                self.assertEqual(
                    {*both}, {*re.findall(r'subport (\S+),', said)}
                )
            self.await_rules(HOST)
            before = bare.leaked
            with self.probe(self.ruled) as ruled:
                ruled.wait_until_closed()
            self.assertEqual(before, bare.leaked)
        self.assert_filtered(ruled)


@cloud.full_only
@cloud.bpf_only
class UpstreamTest(cloud.TestCase):
    """Of neutron-tempest-plugin. Read any other before you run it."""

    def run_tests(self, *names):
        return cloud.run(
            *('env', 'PYTHONPATH=/run/cloud/neutron-tests'),
            # Our guest can have VLANs, and shows no prompt to wait for.
            'OS_NEUTRON_PLUGIN_OPTIONS__DEFAULT_IMAGE_IS_ADVANCED=true',
            'OS_COMPUTE-FEATURE-ENABLED__CONSOLE_OUTPUT=false',
            *('python', '-m', 'unittest', '-v'),
            *(f'neutron_tempest_plugin.{name}' for name in names),
            timeout_s=1800,
        ).stderr

    def test_those_of_the_api_pass(self):
        said = self.run_tests(*(f'api.{name}' for name in API_TESTS))
        self.assertRegex(said, r'Ran 43 tests in \S+\s+OK \(skipped=1\)\n')
        self.assertRegex(said, rf'{NEEDS_VLANS}\S* \.\.\. skipped')

    def test_the_scenarios_pass(self):
        said = self.run_tests('scenario.test_trunk.TrunkTest')
        # A skip would read "OK (skipped=1)".
        self.assertRegex(said, r'Ran 4 tests in \S+\s+OK\n')
