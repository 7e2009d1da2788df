# SPDX-License-Identifier: Apache-2.0
"""No tenant's addresses spoil the index for the others."""

import ipaddress
import os
import random

from neutron.agent.linux import iptables_manager
import testtools

from os_vif_internalport.iptables.driver import table
from tests.unit.iptables import hostile
from tests.unit.iptables import model

FULL = bool(os.environ.get('INTERNALPORT_TEST_FULL'))
# Of the 1000 lines that one port's change may write, these are left for the
# port's own chains.
STOCKS_LINES = 100
HOT = {'filter': 'FORWARD', 'raw': 'PREROUTING'}


class Host:
    """Ports with an address of each IP version, in one subnet or many."""

    def __init__(self, seed, count=200):
        self.chance = chance = random.Random(seed)
        self.short_ids = model.short_ids(chance, count)
        self.unfiltered = []
        subnets = chance.choice((1, 1, 5, 40))
        host_bits = chance.choice((8, 24, 64))
        self.addresses = {4: model.addresses(chance, self.short_ids, subnets)}
        self.addresses[6] = {
            tap: [
                ipaddress.ip_address(f'2001:db8:{address[2]:x}::').packed[:8]
                + chance.getrandbits(host_bits).to_bytes(8, 'big')
            ]
            for tap, [address] in self.addresses[4].items()
        }
        chance.shuffle(self.short_ids)
        self._proven = {}

    def tables(self):
        filtered = sorted({*self.short_ids} - {*self.unfiltered})
        return {
            (version, name): table.indexed(
                model.flat(name, filtered, self.unfiltered),
                name,
                model.WRAP,
                {f'tap{s}': addresses[f'tap{s}'] for s in self.short_ids},
                self._proven,
            )
            for version, addresses in self.addresses.items()
            for name in model.TABLES
        }

    def choose(self, short_id, victims):
        """Give a port the addresses of one kind of attack, or of a mixture."""
        for addresses in self.addresses.values():
            chosen = []
            for victim in victims:
                attack = self.chance.choice(hostile.KINDS)
                found = attack(self.chance, addresses[f'tap{victim}'][0])
                chosen += found[: 1 if len(victims) > 1 else None]
            addresses[f'tap{short_id}'] = [*dict.fromkeys(chosen)]

    def work(self, tables, short_ids):
        """Return the rules and the names that each port's packets meet."""
        found = {}
        for (version, name), lines in tables.items():
            kernel = model.Kernel(lines if name in HOT else ())
            for short_id in short_ids if name in HOT else ():
                [address] = self.addresses[version][f'tap{short_id}']
                device_out = f'qvb{short_id}' if name == 'filter' else None
                kernel.walk(
                    HOT[name],
                    f'qbr{short_id}',
                    f'tap{short_id}',
                    device_out,
                    address,
                )
                found[version, name, short_id] = (
                    kernel.rules_met,
                    kernel.names_met,
                )
        return found


def lines_written(before, after):
    return sum(
        len(iptables_manager._generate_path_between_rules(before[t], after[t]))
        for t in before
    )


class TenantTest(testtools.TestCase):
    def assertLoadable(self, tables):
        for (_, name), lines in tables.items():
            kernel = model.Kernel(lines)
            self.assertLessEqual(max(map(len, kernel.chains.values())), 100)
            self.assertLessEqual(kernel.depth(model.TABLES[name][0]), 16)

    def assertWritesLittle(self, before, after):
        self.assertLess(lines_written(before, after), 1000 - STOCKS_LINES)

    def test_whatever_addresses_two_ports_of_200_hold(self):
        for seed in range(40 if FULL else 2):
            host = Host(seed)
            tenants, others = host.short_ids[:2], host.short_ids[2:]
            before = host.tables()
            usual = host.work(before, others)
            for turn in range(6 if FULL else 4):
                victims = others[:1] if turn % 3 else others[1:][turn:][:4]
                host.choose(tenants[turn % 2], victims)
                after = host.tables()
                self.assertLoadable(after)
                self.assertWritesLittle(before, after)
                for key, (rules, names) in host.work(after, others).items():
                    self.assertLessEqual(rules, usual[key][0] + 16, key)
                    # Only the two leaves of each port that shares its address.
                    self.assertLessEqual(names, usual[key][1] + 4, key)
                before = after

    def test_a_port_that_comes_with_any_addresses_writes_little(self):
        for seed in range(40 if FULL else 1):
            host = Host(seed)
            # Its id comes where the ids are densest.
            short_ids = sorted(host.short_ids)
            newcomer = max(
                short_ids, key=lambda s: sum(t[:2] == s[:2] for t in short_ids)
            )
            host.short_ids.remove(newcomer)
            before = host.tables()
            host.choose(newcomer, host.short_ids[:4])
            host.short_ids.append(newcomer)
            self.assertWritesLittle(before, host.tables())

    def test_one_address_in_a_new_subnet_renames_no_chain(self):
        host = Host(0, 2000 if FULL else 200)
        before = host.tables()
        tap = f'tap{host.short_ids[0]}'
        host.addresses[4][tap].append(bytes([203, 0, 113, 1]))
        host.addresses[6][tap].append(ipaddress.ip_address('3fff::1').packed)
        self.assertLess(lines_written(before, host.tables()), 60)

    def test_the_first_filtered_port_among_others_writes_little(self):
        host = Host(1)
        host.unfiltered = host.short_ids[:]
        before = host.tables()
        del host.unfiltered[0]
        self.assertWritesLittle(before, host.tables())

    def test_with_most_ports_hostile_the_others_keep_the_shortcut(self):
        host = Host(2, 400)
        others = host.short_ids[:20]
        for number, short_id in enumerate(host.short_ids[20:]):
            # Each pair of ports makes a branch that is high enough to be cut.
            for version, size in ((4, 4), (6, 16)):
                base = 200 + number // 5 << 8 * size - 10
                steps = range(number % 5 * 2, number % 5 * 2 + 2)
                host.addresses[version][f'tap{short_id}'] = [
                    (base + (digit << 3 * (step % 7))).to_bytes(size, 'big')
                    for step in steps
                    for digit in (1 + step // 7, 3 + step // 7)
                ]
        tables = host.tables()
        self.assertLoadable(tables)
        for rules, names in host.work(tables, others).values():
            self.assertLess(rules, 100)
            self.assertLess(names, 10)
