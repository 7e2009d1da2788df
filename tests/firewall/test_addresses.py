# SPDX-License-Identifier: Apache-2.0
"""Addresses that Neutron's API takes, in the real driver and kernel."""

import collections
import re

import testtools

from os_vif_internalport.bench.lab.network import firewall
from tests.firewall import host as host_
from tests.firewall import test_verdicts

PORT_COUNT = 200 if test_verdicts.FULL else 110
PAIRS = {
    'masks': [
        '2001:db8:5::/ffff:ffff:ffff:ffff::',
        '2001:db8:5::1/ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff',
        '198.51.100.0/255.255.255.0',
        '198.51.100.9/0.0.0.0',
    ],
    'nested': [
        *(
            f'2001:db8:{each}::1'
            for each in ['8000', '1000', '200', '40', '8', '1']
        ),
        *('64.0.0.1', '200.0.0.1', '193.0.0.1', '192.32.0.1', '192.4.0.1'),
    ],
    'a new subnet': ['203.0.113.1', '3fff::1'],
    'spellings': ['::ffff:192.0.2.9', '::192.0.2.9', '2001:DB8:0::0:9'],
    'ends': ['0.0.0.0', '255.255.255.255', '::', 'ffff::ffff'],
    'none': [],
}


def device(number, pairs=()):
    port_id = f'{number * 2654435761 % 2**32:08x}-0000-4000-8000-000000000000'
    mac = f'fa:16:3e:00:00:{number:02x}'
    return {
        'device': port_id,
        'device_owner': 'compute:nova',
        'network_id': 'net',
        'mac_address': mac,
        'fixed_ips': [f'192.0.2.{number}', f'2001:db8::{number:x}'],
        'allowed_address_pairs': [
            {'mac_address': mac, 'ip_address': each} for each in pairs
        ],
    }


def give(driver, devices):
    """Return the commands that iptables gets, and those of a second apply."""
    manager = driver.iptables
    apply, written = manager._apply, []
    manager._apply = lambda: written.extend(apply())
    with driver.defer_apply():
        for each in devices:
            driver.prepare_port_filter(each)
    del manager._apply
    return written, manager.apply()


def longest_chain(saved):
    return max(
        max(collections.Counter(chains).values())
        for table in saved.split('COMMIT')
        if (chains := re.findall(r'(?m)^-A (\S+-x\w{10}) ', table))
    )


class AddressTest(testtools.TestCase):
    def test_no_pairs_cost_the_index_or_a_long_chain_or_many_lines(self):
        host = host_.Remote()
        self.addCleanup(host.close)
        host.load(firewall.INDEXED)
        host.drive(give, [*map(device, range(1, PORT_COUNT + 1))])
        for name, pairs in PAIRS.items():
            devices = [device(1, pairs[::2]), device(2, pairs[1::2])]
            written, again = host.drive(give, devices)
            self.assertEqual(test_verdicts.ALL_INDEXED, host.states(), name)
            self.assertLess(len(written), 1000, name)
            self.assertLessEqual(longest_chain(host.rules()), 100, name)
            # Neutron itself spells some otherwise than iptables-save does.
            self.assertEqual(
                [], [c for c in again if re.search('-x', c)], name
            )
