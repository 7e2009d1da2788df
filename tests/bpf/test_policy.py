# SPDX-License-Identifier: Apache-2.0
"""Any policy that stock applies is applied, and none touches another port."""

import errno
import functools
import ipaddress

from os_vif_internalport.bpf import libbpf
from os_vif_internalport.bpf import notices
from os_vif_internalport.bpf.policy import tries
from tests.bpf import agent
from tests.bpf import case
from tests.bpf import cloud as cloud_
from tests.bpf import frames
from tests.bpf import host


def addresses(count):
    """Of 2001:db8:9::/48, and none next to another."""
    first = ipaddress.ip_address('2001:db8:9::')
    return [str(first + 2 * number) for number in range(count)]


def allow(protocol=None, ports=None, **more):
    return cloud_.rule('ingress', protocol, ports, 6, **more)


def give_members(group, given, driver):
    driver.update_security_group_members(group, {'IPv6': [(given, None)]})


def give_rules(group, rules, driver):
    with driver.defer_apply():
        driver.update_security_group_rules(group, rules)


class PolicyTest(case.GuestTestCase):
    def setUp(self):
        super().setUp()
        self.cloud.rules['tenant'] = []
        self.tenant = self.cloud.add_port('web', 'tenant')

    def gets_in(self, *knocks):
        return self.host.passes(
            *(
                self.talk(service, port_id=self.tenant, peer=peer).udp()
                for peer, service in knocks
            )
        )

    def stored(self):
        by_name = self.host.maps().by_name
        return sum(len([*by_name[name]]) for name in tries.NAMES)

    def test_many_networks_beside_many_ranges_that_overlap(self):
        wide, ranged = addresses(1400)[:400], addresses(1400)[400:]
        self.cloud.rules['tenant'] = [
            *(allow(source_ip_prefix=each) for each in wide),
            *(
                allow('udp', (1000 + n, 3000 + n), source_ip_prefix=each)
                for n, each in enumerate(ranged)
            ),
        ]
        self.host.start_agent(host.BPF, self.cloud)
        self.assertFiltered(self.tenant)
        self.assertEqual(
            [True, False, True, True, False],
            self.gets_in(
                (wide[-1], 2000),
                *((ranged[500], port) for port in (1499, 1500, 3500, 3501)),
            ),
        )
        self.assertLess(self.stored(), 20 * 1400)

    def test_a_group_that_many_rules_name_is_stored_once(self):
        big = self.cloud.address_groups['big'] = addresses(5000)
        self.cloud.rules['tenant'] = [allow(remote_address_group_id='big')]
        for n in range(90):
            self.cloud.address_groups[f'g{n}'] = [f'2001:db8:8::{n}']
            self.cloud.rules['tenant'].append(
                allow('udp', (n, n), remote_address_group_id=f'g{n}')
            )
        self.cloud.rules['web'].append(allow('tcp', remote_group_id='big'))
        self.host.start_agent(host.BPF, self.cloud)
        self.assertEqual(
            [True, True, False],
            self.gets_in(
                (big[-1], 7), *(('2001:db8:8::7', n) for n in (7, 8))
            ),
        )
        # And a clause more for each of the 90 rules, for its fragments.
        self.assertLess(self.stored(), 5000 + 500 + 90)

    def test_a_member_stays_while_any_spelling_of_it_does(self):
        self.cloud.rules['tenant'] = [allow(remote_address_group_id='g')]
        members = ['2001:db8:8::1', '2001:DB8:8::1/128']
        self.cloud.address_groups['g'] = members
        self.host.start_agent(host.BPF, self.cloud)
        for expected in (True, False):
            members.pop()
            self.host.follow(self.cloud)
            self.assertEqual([expected], self.gets_in(('2001:db8:8::1', 7)))

    def test_members_may_come_before_their_rule(self):
        self.host.start_agent(host.BPF, self.cloud)
        self.host.call(functools.partial(give_members, 'g', '2001:db8:8::1'))
        self.host.call(self.cloud.update_of(self.tenant))
        rules = [allow(remote_group_id='g')]
        self.host.call(functools.partial(give_rules, 'tenant', rules))
        self.assertEqual(
            [True, False],
            self.gets_in(('2001:db8:8::1', 7), ('2001:db8:8::2', 7)),
        )

    def test_an_address_pair_is_read_as_neutron_reads_it(self):
        port = self.cloud.ports[self.tenant]
        port.pairs = ('2001:db8:7::9/ffff:ffff:ffff::', '203.0.113.9/0.0.0.7')
        self.host.start_agent(host.BPF, self.cloud)
        steps = []
        for source, peer in (
            *((f'2001:db8:{n}::5', '2001:db8:1::7') for n in (7, 8)),
            *((f'203.0.113.{n}', case.PEER) for n in (15, 16)),
        ):
            talk = self.talk(443, True, self.tenant, peer)
            talk.ends = (frames.End(port.mac, source), talk.ends[1])
            steps.append(talk.udp())
        self.assertEqual([True, False] * 2, self.host.passes(*steps))

    def assertClosedAlone(self, notice):
        """The other port loses a rule in the same batch, and gets it back."""
        ssh = cloud_.rule('ingress', 'udp', (22, 22))
        for expected in ([True] * 3 + [False], case.FILTERED):
            self.cloud.rules['other'] = [ssh] * expected[2]
            self.cloud.ports[self.port_id].groups = ['web', 'other']
            self.host.follow(self.cloud)
            self.assertEqual(expected, self.probe())
            self.assertEqual(case.CLOSED, self.probe(self.tenant))
            self.assertEqual({notice}, self.host.notices(self.tenant))

    def assertOpensAgain(self):
        self.host.follow(self.cloud)
        self.assertFiltered(self.tenant)
        self.assertEqual(set(), self.host.notices(self.tenant))

    def test_a_port_past_a_limit_is_closed_alone_until_it_is_back(self):
        self.host.start_agent(host.BPF, self.cloud)
        port, rules = self.cloud.ports[self.tenant], self.cloud.rules['tenant']
        connection = self.connect(80, port_id=self.tenant)

        rules += [allow('tcp', (n, n)) for n in range(notices.MAX_RULES)]
        self.assertClosedAlone('TOO_MANY_RULES')
        rules[:] = [allow(remote_group_id=str(n)) for n in range(1000)]
        self.assertClosedAlone('TOO_MANY_LOOKUPS')
        del rules[990:]
        self.assertOpensAgain()
        rules.clear()

        more = {str(n): [allow('tcp')] for n in range(notices.MAX_GROUPS - 1)}
        self.cloud.rules |= more
        port.groups += more
        self.assertClosedAlone('TOO_MANY_GROUPS')
        port.groups.pop()
        self.assertOpensAgain()

        port.pairs = addresses(notices.MAX_SOURCES)
        self.assertClosedAlone('TOO_MANY_SOURCES')
        port.pairs = ('no address',)
        self.assertClosedAlone('BAD_SOURCE')
        port.pairs = ()
        self.assertOpensAgain()
        self.assertGoOn(connection)

    def test_so_is_one_whose_groups_outgrow_theirs(self):
        def lower_the_limit():
            notices.MAX_MEMBERS = 100

        groups = self.cloud.address_groups
        groups |= {'a': addresses(50), 'b': addresses(50)}
        self.cloud.rules['tenant'] = [allow(remote_group_id=g) for g in 'ab']
        self.host.start_agent(host.BPF, self.cloud, prepare=lower_the_limit)
        for size in (51, 101):
            groups['a'] = addresses(size)
            self.assertClosedAlone('TOO_MANY_MEMBERS')
            groups['a'] = addresses(size)[-50:]
            self.assertOpensAgain()
            knocks = (
                (each, 7) for each in (groups['a'][-1], addresses(102)[-1])
            )
            self.assertEqual([True, False], self.gets_in(*knocks))

    def test_so_is_one_that_the_kernel_has_no_room_for(self):
        is_full = agent.FORK.Event()
        costly = ipaddress.ip_address('2001:db8:8::1').packed

        def refuse():
            put = libbpf.Map.put

            def refusing(found, key, value):
                if is_full.is_set() and costly in key:
                    raise OSError(errno.ENOMEM, 'no memory')
                put(found, key, value)

            libbpf.Map.put = refusing

        self.cloud.rules['tenant'] = [allow(remote_group_id='g')]
        members = self.cloud.address_groups['g'] = []
        self.host.start_agent(host.BPF, self.cloud, prepare=refuse)
        is_full.set()
        members.append('2001:db8:8::1')
        self.assertClosedAlone('NOT_STORED')
        self.cloud.rules['tenant'] = [allow(source_ip_prefix=members[0])]
        self.assertClosedAlone('NOT_STORED')
        is_full.clear()
        self.cloud.rules['tenant'] = [allow(remote_group_id='g')]
        self.assertOpensAgain()
        self.assertEqual([True], self.gets_in((members[0], 7)))
