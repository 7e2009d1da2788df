# SPDX-License-Identifier: Apache-2.0
"""Flat rules of Neutron's shape, and iptables' way through any rules.

This shares no code with the index or its proof.
"""

import functools
import ipaddress
import re
import uuid

WRAP = 'neutron-openvswi'
TABLES = {
    'filter': ('FORWARD', 'INPUT'),
    'nat': ('PREROUTING',),
    'raw': ('PREROUTING',),
}


def stems(chance, count, shared=(0,)):
    found = set()
    while len(found) < count:
        stem = str(uuid.UUID(int=chance.getrandbits(128)))[:11]
        length = chance.choice(shared)
        found.add('77777777-7'[:length] + stem[length:])
    return sorted(found)


def addresses(chance, stems, subnets=1):
    """Give each port an address. Tenants' subnets overlap."""
    firsts = [int(ipaddress.ip_address('10.0.0.0'))] * subnets
    firsts = [each + (chance.randrange(2 * subnets) << 8) for each in firsts]
    return {
        f'tap{stem}': [
            ipaddress.ip_address(
                chance.choice(firsts) + chance.randrange(3, 255)
            )
        ]
        for stem in stems
    }


_network = functools.cache(ipaddress.ip_network)


def flat(table, filtered, unfiltered=()):
    def bridged(way, stem, target):
        match = f'--physdev-{way} tap{stem} --physdev-is-bridged'
        return f'-m physdev {match} -j {target}'

    ways = {'out': 'i', 'in': 'o'}
    chains = {name: [] for name in TABLES[table]}
    if table == 'filter':
        chains['sg-chain'] = []
        for stem in filtered:
            for way, letter in ways.items():
                own = bridged(way, stem, f'{WRAP}-{letter}{stem[:10]}')
                chains['FORWARD'].append(
                    bridged(way, stem, f'{WRAP}-sg-chain')
                )
                chains['sg-chain'].append(own)
            chains['INPUT'].append(own)
        chains['sg-chain'].append('-j ACCEPT')
        for stem in unfiltered:
            chains['FORWARD'] += [bridged(way, stem, 'ACCEPT') for way in ways]
            chains['INPUT'].append(bridged('in', stem, 'ACCEPT'))
    elif table == 'nat':
        chains['PREROUTING'] = [
            f'-m physdev --physdev-{way} tap{stem} -j ACCEPT'
            for stem in (*filtered, *unfiltered)
            for way in ways
        ]
    else:
        physdev = '-m physdev --physdev-in'
        chains['PREROUTING'] = [
            f'{match}{stem} -m comment --comment "a zone" -j CT --zone {zone}'
            for zone, stem in enumerate(filtered, start=4097)
            for match in (f'{physdev} qvb', '-i qvb', f'{physdev} tap')
        ]
    return [
        *(f':{WRAP}-{name}' for name in chains),
        *(
            f'-A {WRAP}-{name} {rule}'
            for name in chains
            for rule in chains[name]
        ),
        'COMMIT',
    ]


class Kernel:
    def __init__(self, lines):
        self.chains = {line[1:]: [] for line in lines if line.startswith(':')}
        for line in lines:
            if found := re.fullmatch(r'-A (\S+) (.*?) ?(-[jg]) (.*)', line):
                chain, match, verb, target = found.groups()
                tests = re.findall(
                    r'(-[isd]|--physdev-in|--physdev-out) (\S+)', match
                )
                self.chains[chain].append(
                    (tests, 'bridged' in match, verb, target)
                )

    def walk(
        self, chain, device_in, physdev_in=None, physdev_out=None, address=None
    ):
        """Return the targets that a packet meets. It has one address."""
        self._packet = {
            '-i': device_in,
            '--physdev-in': physdev_in,
            '--physdev-out': physdev_out,
            '-s': address,
            '-d': address,
        }
        self.rules_met = self.depth = 0
        targets = []
        self._walk(f'{WRAP}-{chain}', targets, 1)
        return targets

    def _walk(self, chain, targets, depth):
        """Return whether the packet was accepted."""
        self.depth = max(self.depth, depth)
        for tests, is_bridged, verb, target in self.chains[chain]:
            self.rules_met += 1
            if not all(self._holds(*test) for test in tests) or (
                is_bridged and not self._packet['--physdev-out']
            ):
                continue
            if target == 'RETURN':
                return False
            if target in self.chains:
                is_accepted = self._walk(target, targets, depth + 1)
            else:
                targets.append(target)
                is_accepted = target == 'ACCEPT'
            if is_accepted or verb == '-g':
                return is_accepted
        return False

    def _holds(self, field, pattern):
        name = self._packet[field] or ''
        if field in ('-s', '-d'):
            return bool(name) and name in _network(pattern)
        if pattern.endswith('+'):
            return name.startswith(pattern[:-1])
        return name == pattern
