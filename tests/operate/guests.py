# SPDX-License-Identifier: Apache-2.0
"""Plugged ports with Neutron's rules, through which real frames are sent."""

import contextlib
import dataclasses
import itertools
import json
import pathlib
import random
import uuid

from scapy.layers import inet
from scapy.layers import inet6
from scapy.layers import l2

from os_vif_internalport import conf
from os_vif_internalport import names
from tests import compute_host
from tests import neutron_agent
from tests import wire as wire_
from tests.compute_host import ip
from tests.operate import commands

REMOTE_MAC = 'fa:16:3e:ff:ff:ff'
REMOTE = {4: '198.51.100.7', 6: '2001:db8:1::7'}


def rule(direction, version, protocol=None, ports=(None, None), **more):
    return {
        'direction': direction,
        'ethertype': f'IPv{version}',
        'protocol': protocol,
        'port_range_min': ports[0],
        'port_range_max': ports[1],
        **more,
    }


def frame(source_mac, source, destination, payload):
    layer = inet6.IPv6 if ':' in source else inet.IP
    header = layer(src=source, dst=destination)
    if isinstance(payload, int):
        header.setfieldval('nh' if ':' in source else 'proto', payload)
        payload = bytes(32)
    ether = l2.Ether(src=source_mac, dst='02:00:00:00:00:03')
    return bytes(ether / header / payload)


class Wire:
    """The far ends of a bridge's two devices."""

    def __init__(self, guest_end, switch_end):
        self._ends = [wire_.End(guest_end), wire_.End(switch_end)]

    def passes(self, is_egress, sent, arriving=None):
        source, sink = self._ends if is_egress else self._ends[::-1]
        return (arriving or sent) in source.send([sent], sink)

    def close(self):
        wire_.close(self._ends)


@dataclasses.dataclass
class Guest:
    port: object
    addresses: dict
    groups: list
    wire: Wire
    pairs: tuple = ()
    is_secured: bool = True

    @property
    def in_firewall(self):
        return names.Port(self.port.qbr, self.port.tap, self.port.qvb)

    def frame(self, is_egress, remote, payload, address=None, mac=None):
        own = address or self.addresses[6 if ':' in remote else 4]
        if is_egress:
            return frame(mac or self.port.mac, own, remote, payload)
        return frame(REMOTE_MAC, remote, own, payload)

    def passes(self, is_egress, *arguments):
        return self.wire.passes(is_egress, self.frame(is_egress, *arguments))


class TestCase(commands.TestCase):
    seed = 1

    def setUp(self):
        super().setUp()
        self.chance = random.Random(self.seed)
        self.guests = []
        self._numbers = itertools.count(1)
        self.enterContext(compute_host.on_one_cpu())
        for timer in pathlib.Path('/proc/sys/net/netfilter').glob('*udp_t*'):
            timer.write_text('3600')
        self.addCleanup(compute_host.run, 'nft', 'flush', 'ruleset')

    def add_guest(self, groups, **options):
        port_id = str(uuid.UUID(int=self.chance.getrandbits(128)))
        port = self.bound_port('veth', filtered=False, port_id=port_id)
        number = next(self._numbers)
        self.switch.vsctl('set', 'Port', port.qvo, f'tag={number}')
        ip(f'link add {port.tap} type veth peer name guest{number}')
        wire = self.wire(port.qbr, port.tap, f'guest{number}', port.qvo)
        addresses = {4: f'192.0.2.{number}', 6: f'2001:db8::{number}'}
        self.guests.append(Guest(port, addresses, groups, wire, **options))
        return self.guests[-1]

    def wire(self, bridge, device, guest_end, switch_end):
        for name in (device, guest_end, switch_end):
            compute_host.run('sysctl', f'net.ipv6.conf.{name}.disable_ipv6=1')
        ip(f'link set {device} master {bridge} up')
        ip(f'link set {guest_end} up')
        self.await_forwarding(bridge)
        return self.enterContext(
            contextlib.closing(Wire(guest_end, switch_end))
        )

    def await_forwarding(self, bridge):
        first, second = json.loads(ip(f'-json link show master {bridge}'))
        for each in (first, second):
            wire_.await_forwarding(each['ifname'])

    def secure(self, groups):
        """Do as the agent does, given the rules of each group by its id."""
        driver = self.firewall.driver
        with driver.defer_apply():
            for group, rules in groups.items():
                driver.update_security_group_rules(group, rules)
                driver.update_security_group_members(
                    group, self._members(group)
                )
            for guest in self.guests:
                driver.prepare_port_filter(_device(guest, groups))

    def read_firewall(self):
        return conf.read().host().firewall.read()

    def _members(self, group):
        return {
            f'IPv{version}': [
                (guest.addresses[version], None)
                for guest in self.guests
                if group in guest.groups
            ]
            for version in (4, 6)
        }


def _device(guest, groups):
    return {
        'device': guest.port.id,
        'device_owner': 'compute:nova',
        'network_id': 'net',
        'mac_address': guest.port.mac,
        'fixed_ips': list(guest.addresses.values()),
        'port_security_enabled': guest.is_secured,
        'security_groups': guest.groups,
        'security_group_source_groups': neutron_agent.source_groups(
            groups, guest.groups
        ),
        'allowed_address_pairs': [
            {'mac_address': guest.port.mac, 'ip_address': address}
            for address in guest.pairs
        ],
    }
