# SPDX-License-Identifier: Apache-2.0
"""A trunk's subports are filtered, each by its own groups and addresses."""

import itertools

import testtools

from os_vif_internalport.bpf import firewall
from os_vif_internalport.kernel import device_groups
from tests.bpf import agent
from tests.bpf import case
from tests.bpf import frames
from tests.bpf import host
from tests.bpf import test_restarts
from tests.bpf import test_verdicts
from tests.bpf import trunks

#: What the probe finds at a port whose guest may only be called on port 22.
SSH_ONLY = [False, False, True, False]
ARP = frames.ethernet('02:00:00:00:00:03', 0x0806, bytes(46))


class TrunkTestCase(case.GuestTestCase):
    """The parent has SSH alone. ``web`` is on VLAN 7, and ``bare`` on 8."""

    def setUp(self):
        super().setUp()
        self.cloud.rules['ssh'] = [test_restarts.SSH]
        self.web, self.parent = self.port_id, self.cloud.add_port('ssh')
        self.bare = self.cloud.add_port()
        self.vlans = {self.web: 7, self.bare: 8}
        self.send_on(self.vlans)
        self.switch = self.useFixture(trunks.Switch())
        self.switch.add_parent(self.parent)

    def start(self, cloud=None, **options):
        self.host.start_agent(
            host.BPF, cloud, ovsdb=self.switch.connection, **options
        )

    def send_on(self, vlans):
        for port_id, vlan in vlans.items():
            self.host.tags[port_id] = (self.parent, vlan)

    def wire(self, vlans):
        self.host.call(trunks.wiring(self.parent, vlans))
        self.send_on({each: vlan for each, vlan in vlans.items() if vlan})

    def assertEachHasItsOwn(self):
        self.assertEqual(
            [SSH_ONLY, case.FILTERED, case.CLOSED],
            [self.probe(each) for each in (self.parent, self.web, self.bare)],
        )


class SubportTest(TrunkTestCase):
    def setUp(self):
        super().setUp()
        self.start()
        self.wire(self.vlans)
        self.host.follow(self.cloud)

    def test_each_has_its_own_rules_addresses_connections_and_counts(self):
        self.assertEachHasItsOwn()
        self.assertEqual({'NO_RULE': 2}, self.host.drops(self.web))
        self.assertEqual({'NO_RULE': 4}, self.host.drops(self.bare))
        self.assertEqual({'NO_RULE': 3}, self.host.drops(self.parent))
        maps = self.host.maps()
        stored = maps.port(maps.ports()[self.short_id])
        self.assertEqual(self.web, stored.id.decode())

        connections = self.connect_both_ways()
        self.assertGoOn(*connections)
        for other in (self.parent, self.bare):
            steps = [each.tcp(frames.ACK, back=True) for each in connections]
            moved = (step._replace(port_id=other) for step in steps)
            self.assertEqual([False] * 4, self.host.passes(*moved))

        forged = self.talk(443, True, self.parent).udp()
        self.assertEqual(
            [False], self.host.passes(forged._replace(port_id=self.web))
        )
        self.assertEqual(1, self.host.drops(self.web)['SPOOFED'])

        self.cloud.rules['web'].clear()
        self.host.follow(self.cloud)
        self.assertEqual([False] * 4, self.goes_on(*connections))

    def test_no_other_tag_passes_though_the_parent_has_no_port_security(self):
        def passes(*tags):
            """The tags go from the innermost to the outermost."""
            steps = []
            for service, is_guests in ((80, False), (443, True)):
                for frame in (
                    *self.talk(service, is_guests).udp().frames,
                    ARP,
                ):
                    for tag in tags:
                        frame = frames.tagged(frame, *tag)
                    steps.append(host.Step(self.parent, is_guests, [frame]))
            return self.host.passes(*steps)

        for is_secured in (True, False):
            self.cloud.ports[self.parent].is_secured = is_secured
            self.host.follow(self.cloud)
            self.assertEqual(case.OPEN, passes([7]))
            # With a priority.
            self.assertEqual(case.OPEN, passes([0xA007]))
            for tags in (
                *([[9]], [[4095]], [[7, 0x88A8]]),
                *([[7], [0]], [[7], [7]], [[7], [8]], [[7], [7, 0x88A8]]),
            ):
                self.assertEqual(case.CLOSED, passes(*tags), tags)
            self.assertFiltered()
        self.assertEqual(case.OPEN, self.probe(self.parent))
        self.assertEqual(40, self.host.drops(self.parent)['VLAN'])

    def test_one_is_closed_before_its_rules_and_after_them(self):
        self.cloud.ports[self.parent].is_secured = False
        self.host.follow(self.cloud)
        new = self.cloud.add_port('web')
        self.wire({new: 9})
        self.assertEqual(case.CLOSED, self.probe(new))
        # As after a migration, when the agent has left it out at first.
        self.host.call(self.cloud.update_of(new))
        self.assertFiltered(new)

        # Its slot goes to a port that passes anything.
        rest = self.cloud.without(new)
        self.host.follow(rest)
        rest.trusted.append(rest.new_id())
        self.host.follow(rest)
        self.assertEqual(case.CLOSED, self.probe(new))

    def test_the_parents_slot_takes_no_subport_along(self):
        rest = self.cloud.without(self.parent)
        self.host.follow(rest)
        self.assertEqual(case.CLOSED, self.probe())
        heir = rest.add_port('ssh')
        self.host.follow(rest)
        self.host.tags[self.web] = (heir, 7)
        self.assertEqual(case.CLOSED, self.probe())

    def test_a_vlan_id_moves_to_another_subport(self):
        connection = self.connect(80)
        self.wire({self.web: None, self.bare: 7})
        # No rules have changed, so the agent has nothing to tell its driver.
        host.wait_for(lambda: self.probe() and self.host.drops(self.bare))
        self.assertEqual(case.CLOSED, self.probe())
        self.assertEqual([False], self.goes_on(connection))

        # While two have one id, Open vSwitch gives each the other's frames.
        self.wire({self.web: 7})
        self.host.follow(self.cloud)
        self.assertEqual(case.CLOSED, self.probe())
        self.wire({self.bare: 8})
        host.wait_for(lambda: self.probe() == case.FILTERED)

    def test_a_new_agent_closes_ids_before_it_exchanges_them(self):
        self.start()
        self.host.call(trunks.announcing(self.parent, self.vlans))
        self.assertFiltered()
        exchanged = {self.web: 8, self.bare: 7}
        self.host.call(trunks.announcing(self.parent, exchanged))
        self.assertEqual(case.CLOSED, self.probe())
        self.wire(exchanged)
        self.host.follow(self.cloud)
        self.assertEachHasItsOwn()

    def test_they_outlive_the_agent_and_their_parents_devices(self):
        def hurry():
            firewall._TIDY_S, firewall._FIRST_BATCH_S = 0.02, 0

        connections = self.connect_both_ways()
        self.host.kill_agent()
        self.host.end_heartbeat()
        self.assertEachHasItsOwn()
        self.assertGoOn(*connections)
        # As our plugin mends a parent.
        self.host.make_anew(self.parent, 'qvb', device_groups.TAKEN_UP)
        self.assertEqual(case.CLOSED, self.probe())

        # This agent leaves them all out.
        self.start(prepare=hurry)
        host.wait_for(lambda: self.host.notices(self.parent) == {'STALE'})
        self.assertEachHasItsOwn()
        self.assertGoOn(*connections)


class RestartTest(TrunkTestCase):
    filters_bridges = True

    def setUp(self):
        super().setUp()
        self.start()
        self.wire(self.vlans)
        self.host.kill_agent()
        self.assertEqual(0, self.host.leave().returncode)

    def test_a_new_daemon_is_told_of_the_trunks(self):
        self.start(self.cloud, prepare=agent.as_deployed)
        self.host.agent.daemon().kill()
        self.wire({self.web: 9})
        host.wait_for(lambda: self.probe() == case.FILTERED)
        self.assertEachHasItsOwn()

    def test_an_upgrade_from_layout_1_filters_them_before_any_pass(self):
        released = test_restarts.check_out(self, test_restarts.LAYOUT_1)
        self.host.start_agent(host.BPF, self.cloud, prepare=released)
        self.assertEqual(case.OPEN, self.probe(self.bare))
        connection = self.connect(80)
        self.start()
        self.assertEachHasItsOwn()
        # Nothing tracked it, so it is picked up at its client's next packet.
        self.assertEqual([True], self.host.passes(connection.tcp(frames.ACK)))
        self.assertGoOn(connection)

    def test_they_are_filtered_from_the_switch_until_their_parent_leaves(self):
        self.host.start_agent(host.STOCK, self.cloud)
        self.assertEqual(case.OPEN, self.probe(self.bare))
        self.start(self.cloud)
        self.assertEachHasItsOwn()
        self.host.kill_agent()
        self.assertEqual(1, self.host.leave().returncode)
        self.assertEachHasItsOwn()
        self.host.start_agent(host.STOCK, self.cloud)
        self.assertEqual(0, self.host.leave().returncode)
        self.assertEqual(case.OPEN, self.probe(self.bare))
        self.assertNotIn('bridge', self.host.run('nft list tables'))


class VerdictTest(testtools.TestCase):
    def test_a_subport_fares_as_stock_has_a_port_of_its_own_fare(self):
        stock = self.useFixture(host.Host())
        ours = self.useFixture(host.Host(filters_bridges=False))
        switch = self.useFixture(trunks.Switch())
        parent, vlans = 'f' * 32, itertools.count(1)
        switch.add_parent(parent)
        ours.start_agent(host.BPF, ovsdb=switch.connection)
        count, size = (16, 3000) if host.FULL else (1, 400)
        for played in test_verdicts.rounds(stock, 5, count, size):
            cloud = played.cloud
            new = {*cloud.ports, *cloud.trusted} - ours.tags.keys()
            wired = dict(zip(new, vlans))
            ours.tags.update((each, (parent, wired[each])) for each in new)
            ours.call(trunks.wiring(parent, wired))
            cloud.trusted.append(parent)
            found = list(test_verdicts.differences(ours, played))
            self.assertEqual('', '\n\n'.join(found[:3]))
