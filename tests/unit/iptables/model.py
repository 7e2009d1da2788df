# SPDX-License-Identifier: Apache-2.0
"""Flat rules of Neutron's shape, and iptables' way through any rules.

This shares no code with the index or its proof.
"""

import functools
import ipaddress
import itertools
import re
import uuid
import zlib

WRAP = 'neutron-openvswi'
TABLES = {
    'filter': ('FORWARD', 'INPUT'),
    'nat': ('PREROUTING',),
    'raw': ('PREROUTING',),
}


def short_ids(chance, count, shared=(0,)):
    found = set()
    while len(found) < count:
        short_id = str(uuid.UUID(int=chance.getrandbits(128)))[:11]
        length = chance.choice(shared)
        found.add('77777777-7'[:length] + short_id[length:])
    return sorted(found)


def addresses(chance, short_ids, subnets=1):
    """Give each port an address. Tenants' subnets overlap."""
    firsts = [int(ipaddress.ip_address('10.0.0.0'))] * subnets
    firsts = [each + (chance.randrange(2 * subnets) << 8) for each in firsts]
    return {
        f'tap{short_id}': [
            ipaddress.ip_address(
                chance.choice(firsts) + chance.randrange(3, 255)
            ).packed
        ]
        for short_id in short_ids
    }


_address = functools.cache(ipaddress.ip_address)
_network = functools.cache(ipaddress.ip_network)


def flat(table, filtered, unfiltered=()):
    def bridged(direction, short_id, target):
        match = f'--physdev-{direction} tap{short_id} --physdev-is-bridged'
        return f'-m physdev {match} -j {target}'

    directions = {'out': 'i', 'in': 'o'}
    chains = {name: [] for name in TABLES[table]}
    if table == 'filter':
        chains['sg-chain'] = []
        for short_id in filtered:
            for direction, letter in directions.items():
                own = bridged(
                    direction, short_id, f'{WRAP}-{letter}{short_id[:10]}'
                )
                chains['FORWARD'].append(
                    bridged(direction, short_id, f'{WRAP}-sg-chain')
                )
                chains['sg-chain'].append(own)
            chains['INPUT'].append(own)
        chains['sg-chain'].append('-j ACCEPT')
        for short_id in unfiltered:
            chains['FORWARD'] += [
                bridged(direction, short_id, 'ACCEPT')
                for direction in directions
            ]
            chains['INPUT'].append(bridged('in', short_id, 'ACCEPT'))
    elif table == 'nat':
        chains['PREROUTING'] = [
            f'-m physdev --physdev-{direction} tap{short_id} -j ACCEPT'
            for short_id in (*filtered, *unfiltered)
            for direction in directions
        ]
    else:
        physdev = '-m physdev --physdev-in'
        chains['PREROUTING'] = [
            f'{match}{short_id} -m comment --comment "a zone" -j CT '
            f'--zone {zone}'
            for short_id in filtered
            for zone in [zlib.crc32(short_id.encode())]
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


@functools.lru_cache(maxsize=2**15)
def _read(line):
    found = re.fullmatch(r'-A (\S+) (.*?) ?(-[jg]) (.*)', line)
    chain, match, verb, target = found.groups()
    tests = re.findall(r'(-[isd]|--physdev-in|--physdev-out) (\S+)', match)
    return chain, (tests, 'bridged' in match, verb, target)


class Kernel:
    def __init__(self, lines):
        self.chains = {line[1:]: [] for line in lines if line.startswith(':')}
        for line in lines:
            if line.startswith('-A '):
                chain, rule = _read(line)
                self.chains[chain].append(rule)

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
        self.rules_met = self.names_met = 0
        targets = []
        self._walk(f'{WRAP}-{chain}', targets)
        return targets

    def depth(self, chain):
        """Return the most chains that nest, from the built-in one on."""

        @functools.cache
        def depth(name):
            if name not in self.chains:
                # A port's chain calls one more.
                return 2 if name.startswith(WRAP) else 0
            below = {rule[-1] for rule in self.chains[name]}
            return 1 + max(map(depth, below), default=0)

        return 1 + depth(f'{WRAP}-{chain}')

    def _walk(self, chain, targets):
        """Return whether the packet was accepted."""
        for tests, is_bridged, verb, target in self.chains[chain]:
            self.rules_met += 1
            if not all(itertools.starmap(self._holds, tests)) or (
                is_bridged and not self._packet['--physdev-out']
            ):
                continue
            if target == 'RETURN':
                return False
            if target in self.chains:
                is_accepted = self._walk(target, targets)
            else:
                targets.append(target)
                is_accepted = target == 'ACCEPT'
            if is_accepted or verb == '-g':
                return is_accepted
        return False

    def _holds(self, field, pattern):
        name = self._packet[field] or ''
        if field in ('-s', '-d'):
            return bool(name) and _address(name) in _network(pattern)
        self.names_met += 1
        if pattern.endswith('+'):
            return name.startswith(pattern[:-1])
        return name == pattern
