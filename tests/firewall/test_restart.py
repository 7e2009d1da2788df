# SPDX-License-Identifier: Apache-2.0
"""A port that a restarted agent leaves out goes on as it was."""

import copy
import re

from neutron.agent.linux import ip_conntrack

from os_vif_internalport import firewall as hosts_firewall
from os_vif_internalport import names
from os_vif_internalport.bench.lab.network import firewall
from os_vif_internalport.bench.lab.sandbox import programs
from os_vif_internalport.kernel import privileged
from tests.firewall import cloud as cloud_
from tests.firewall import test_guard

CLOSED, OPEN = test_guard.CLOSED, test_guard.OPEN
LATE = test_guard.NEW
FRIEND = {4: '198.51.100.8', 6: '2001:db8:1::8'}
FRIENDS = '0f21e4d5-0000-4000-8000-000000000000'


class Cloud(cloud_.Cloud):
    """With a group whose members are on other hosts."""

    def members_of(self, group):
        if group == FRIENDS:
            return {f'IPv{v}': [(FRIEND[v], None)] for v in (4, 6)}
        return super().members_of(group)


def remove(driver, port_id):
    """As the agent removes a port that is not among the driver's."""
    with driver.defer_apply():
        driver.remove_trusted_ports([port_id])


def leave_zones(count):
    ip_conntrack.MAX_CONNTRACK_ZONES = ip_conntrack.ZONE_START + count - 1


def judge(short_id):
    privileged.context.set_client_mode(False)
    port = names.Port(*(prefix + short_id for prefix in ('qbr', 'tap', 'qvb')))
    return hosts_firewall.Firewall(60).read().judge(port)


class RestartTestCase(test_guard.HostTestCase):
    """The late port may send UDP, and get it only from its friends."""

    def setUp(self):
        super().setUp()
        self.cloud.__class__ = Cloud
        self.cloud.rules[FRIENDS] = []
        self.cloud.rules['late'] = [
            {'ethertype': version, 'protocol': 'udp', **rest}
            for version in ('IPv4', 'IPv6')
            for rest in (
                {'direction': 'egress'},
                {'direction': 'ingress', 'remote_group_id': FRIENDS},
            )
        ]
        self.port = cloud_.Port('fa:16:3e:00:01:00', cloud_.SPARE, ['late'])
        self.cloud.ports[LATE] = self.port

    def start(self, driver_name=firewall.INDEXED):
        self.host.start(driver_name, self.cloud)
        self.assertEqual([True] * 2, self.sends(1000))

    def without(self, *port_ids):
        others = copy.deepcopy(self.cloud)
        others.trusted = [p for p in others.trusted if p not in port_ids]
        for port_id in port_ids:
            others.ports.pop(port_id, None)
        return others

    def restart_without(self, *port_ids):
        self.host.start(firewall.INDEXED, self.without(*port_ids))

    def exchange(self, is_egress, number, peer, mac=None):
        frames = []
        for version in (4, 6):
            ends = [
                (mac or self.port.mac, self.port.addresses[version]),
                (cloud_.OUTSIDE_MAC, peer[version]),
            ]
            ends = ends if is_egress else ends[::-1]
            frame = test_guard.datagram(*ends, number)
            frames.append((LATE, is_egress, frame))
        return [*map(bool, self.host.send(frames))]

    def sends(self, number, mac=None):
        return self.exchange(True, number, cloud_.OUTSIDE, mac)

    def gets(self, number, peer=cloud_.OUTSIDE):
        return self.exchange(False, number, peer)

    def assertGoesOn(self):
        self.assertEqual([True] * 2, self.gets(1000), 'its connection')
        self.assertEqual([False] * 2, self.gets(1001), 'a stranger')
        self.assertEqual([True] * 2, self.gets(1002, FRIEND), 'a friend')
        self.assertEqual([False] * 2, self.sends(1003, 'fa:16:3e:00:09:09'))

    def assertIsForgotten(self):
        # A part of its id, as chains hold less than devices do.
        self.assertNotIn(LATE[:10], self.host.rules())

    def zones(self):
        found = re.findall(r'-in tap(\S+) .*zone (\d+)', self.host.rules())
        return dict(found)


class LatePortTest(RestartTestCase):
    def test_it_keeps_its_rules_and_connections_until_it_is_known(self):
        self.start(firewall.STOCK)
        zones = self.zones()
        for _ in ('from flat rules', 'from the index'):
            self.restart_without(LATE)
            self.assertGoesOn()
            self.assertEqual(zones, self.zones())
            self.assertEqual({'indexed'}, {*self.host.states()})
            self.assertEqual([], self.host.apply_again())
        kept = self.host.call(judge, LATE[:11])
        self.assertTrue(kept.is_sound)
        self.assertEqual(['stale'], [harm.value for harm, _ in kept.harms])

        self.host.follow(self.cloud)
        self.assertEqual((), self.host.call(judge, LATE[:11]).harms)
        self.assertGoesOn()
        self.assertEqual(zones, self.zones())
        self.cloud.rules['late'] = self.cloud.rules['late'][::2]
        self.host.follow(self.cloud)
        self.assertEqual([False] * 2, self.gets(1004, FRIEND))


class LegacyLatePortTest(LatePortTest):
    backend = 'legacy'


class OtherCasesTest(RestartTestCase):
    def test_ports_of_every_kind_go_on_under_an_agent_that_knows_none(self):
        self.cloud.ports[self.known[0]].groups = [cloud_.STATELESS]
        self.cloud.rules[cloud_.STATELESS] = [
            {**rule, 'stateful': False} for rule in self.cloud.rules['open']
        ]
        self.start()
        self.restart_without(LATE, *self.known)
        self.assertGoesOn()
        self.assertEqual([OPEN] * 3, [*map(self.passes, self.known)])

    def test_an_update_replaces_its_rules_and_keeps_its_connections(self):
        self.start()
        self.restart_without(LATE)
        self.port.groups = []
        self.host.drive(test_guard.update, self.cloud.device(LATE))
        self.assertEqual([True] * 2, self.gets(1000))
        self.assertEqual([False] * 2, self.gets(1002, FRIEND))

    def test_one_without_rules_stays_closed_until_an_update(self):
        self.restart_without(LATE)
        self.restart_without(LATE)
        self.assertEqual(CLOSED, self.passes(LATE))
        self.port.groups = ['open']
        self.host.drive(test_guard.update, self.cloud.device(LATE))
        self.assertEqual(OPEN, self.passes(LATE))

    def test_its_ipset_outlives_the_known_ports_that_used_it(self):
        other = self.known[0]
        self.cloud.ports[other].groups = ['late']
        self.start()
        self.restart_without(LATE)
        self.host.follow(self.without(LATE, other))
        self.assertGoesOn()

    def test_no_other_port_gets_its_zone_even_when_zones_run_out(self):
        self.start()
        zone = self.zones()[LATE[:11]]
        self.host.call(leave_zones, 4)
        self.restart_without(LATE)
        others = self.without(LATE)
        for _ in range(5):
            others.add_port()
            newcomer = [*others.ports][-1]
            others.ports[newcomer].is_secured = True
            others.ports[newcomer].groups = ['open']
            self.host.follow(others)
            self.assertEqual(1, [*self.zones().values()].count(zone))
            del others.ports[newcomer]
            self.host.follow(others)
        self.assertGoesOn()

    def test_it_is_forgotten_when_the_agent_removes_it(self):
        self.start()
        self.restart_without(LATE)
        self.assertEqual(2, len(self.host.connections() - {''}))
        self.host.drive(remove, LATE)
        self.assertEqual(set(), self.host.connections() - {''})
        self.assertEqual(CLOSED, self.passes(LATE))
        self.assertIsForgotten()

    def test_it_is_forgotten_once_both_of_its_devices_are_gone(self):
        self.start()
        self.host.call(programs.ip, f'link delete tap{LATE[:11]}')
        self.restart_without(LATE)
        self.assertIn(LATE[:11], self.zones())
        self.host.call(programs.ip, f'link delete qvb{LATE[:11]}')
        self.host.follow(self.without(LATE))
        self.assertIsForgotten()

    def test_rules_that_were_damaged_are_not_kept(self):
        self.host.load(firewall.STOCK)
        name = self.host.drive(test_guard.wrap_name)
        for damage in (
            f'-F {name}-i{LATE[:10]}',
            f'-F {name}-sg-chain',
            f'-t raw -F {name}-PREROUTING',
        ):
            self.start()
            self.host.call(programs.run, 'iptables', *damage.split())
            self.restart_without(LATE)
            self.assertEqual(CLOSED, self.passes(LATE), damage)

    def test_a_flush_that_takes_its_ipset_hinders_no_other_port(self):
        self.start()
        self.restart_without(LATE)
        for command in ('iptables -F', 'ip6tables -F', 'ipset destroy'):
            self.host.call(programs.run, *command.split())
        self.host.drive(remove, 'f' * 36)
        self.assertOnlyTheNewPortIs(CLOSED)

    def test_it_is_never_judged_by_a_port_whose_chains_have_its_names(self):
        self.start()
        others = self.without(LATE)
        twin = f'{LATE[:10]}f{LATE[11:]}'
        others.ports[twin] = test_guard.NEWCOMER
        self.host.start(firewall.INDEXED, others)
        self.assertEqual(CLOSED, self.passes(LATE))
        self.assertEqual(OPEN, self.passes(twin))
