# SPDX-License-Identifier: Apache-2.0
"""A port that Neutron's agent has skipped is taken up, with no operator."""

import pathlib

from tests.cloud import cloud
from tests.cloud import configured

HOST = cloud.COMPUTE2
CHECKOUT = pathlib.Path(__file__).parents[2]


class SkippedTest(cloud.TestCase):
    def setUp(self):
        super().setUp()
        self.guest = self.useFixture(cloud.Guest(HOST, ports=0, boots=False))

    def create_port(self, **attributes):
        attributes.setdefault('binding_host_id', HOST.name)
        return self.guest.create_port(
            device_owner='compute:nova', **attributes
        )

    def bare_port(self, action, kinds):
        HOST.run(
            *('env', '-C', str(CHECKOUT)),
            *('python', '-m', 'tests.cloud.bare_port', action),
            *(f'{kind},{p.id},{p.mac_address}' for p, kind in kinds),
        )

    def have_skipped(self, kinds, beside=()):
        """Plug ports and their kinds of link, and see the agent skip them."""
        everything = [*kinds, *beside]
        for port, _ in everything:
            self.addCleanup(self.assert_nothing_left, HOST, port)
        self.addCleanup(self.bare_port, 'unplug', everything)
        # A change that the agent still had to make gives the ofports back.
        for _ in range(4):
            start = HOST.agent_log.stat().st_size
            self.bare_port('skip', everything)
            logged = HOST.agent_log.read_bytes()[start:].decode()
            if all(f'{p.id} has no valid ofport' in logged for p, _ in kinds):
                return
            self.bare_port('unplug', everything)
            for port, _ in everything:
                self.assert_nothing_left(HOST, port)
        self.fail('the agent never skipped them')

    def probes(self):
        ports = HOST.output('ovs-vsctl', 'list-ports', 'br-int').split()
        return {cloud.WATCHERS_PROBE}.intersection(ports)

    def reminders(self, port):
        log = HOST.agent_log.with_name('nova-compute.log')
        return log.read_text().count(f'has not taken up the port {port.id}')

    def test_it_is_taken_up_unless_it_is_meant_to_stay_unbound(self):
        kinds = [(self.create_port(), kind) for kind in ('internal', 'veth')]
        unwanted = [
            self.create_port(is_admin_state_up=False),
            # As at the destination of a live migration.
            self.create_port(binding_host_id=cloud.COMPUTE1.name),
        ]

        self.have_skipped(kinds, beside=[(p, 'internal') for p in unwanted])

        for port, kind in kinds:
            self.assert_plugged(HOST, port, kind)
            self.assertGreater(self.reminders(port), 0)
        self.assertEqual([0, 0], [*map(self.reminders, unwanted)])
        self.assert_soon_empty(self.probes)

    @cloud.full_only
    @cloud.index_only
    def test_one_that_an_update_has_bound_gets_its_rules_under_stock(self):
        self.useFixture(configured.StockFirewall(HOST))
        port = self.create_port()
        self.have_skipped([(port, 'internal')])
        network = cloud.api().network
        HOST.service('pause', 'nova-compute')
        try:
            network.update_port(port, is_admin_state_up=False)
            network.update_port(port, is_admin_state_up=True)
            cloud.wait_until(
                lambda: network.get_port(port.id).status == 'ACTIVE',
                'the agent has bound the port',
            )
            self.assertFalse(HOST.has_rules(port))
        finally:
            HOST.service('resume', 'nova-compute')

        self.assert_plugged(HOST, port, 'internal')

    @cloud.full_only
    def test_an_agent_that_is_only_slow_gets_no_reminder(self):
        port = self.create_port()
        self.addCleanup(self.bare_port, 'unplug', [(port, 'internal')])
        HOST.service('pause', cloud.AGENT)
        try:
            self.bare_port('plug', [(port, 'internal')])
            cloud.wait_until(self.probes, 'the watcher waits for the agent')
        finally:
            HOST.service('resume', cloud.AGENT)

        self.assert_plugged(HOST, port, 'internal')
        self.assert_soon_empty(self.probes)
        self.assertEqual(0, self.reminders(port))
