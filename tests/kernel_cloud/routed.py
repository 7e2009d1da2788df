# SPDX-License-Identifier: Apache-2.0
"""Guests behind a router on the kernel's host, and streams between them."""

import collections
import json
import subprocess
import time

import fixtures

from tests.cloud import cloud

HOST = cloud.COMPUTE2
#: An emulated host has time left beside a stream of so many a second.
PACKETS_S = 200
_PORT = cloud.OPEN_UDP_PORT
_BYTES = 1000
_WINDOW_S = 5


class Networks(fixtures.Fixture):
    """The networks "east" and "west"."""

    def _setUp(self):
        network, self.subnets = cloud.api().network, []
        for number, name in enumerate(('east', 'west'), 1):
            made = network.create_network(name=name)
            self.addCleanup(network.delete_network, made)
            cidr = f'198.18.{number}.0/24'
            self.subnets.append(
                network.create_subnet(
                    network_id=made.id, ip_version=4, cidr=cidr
                )
            )


class Router(fixtures.Fixture):
    """It joins those, and routes on ``HOST``."""

    def __init__(self, networks, is_distributed=False, is_ha=False):
        self._subnets = networks.subnets
        self._kind = {'is_distributed': is_distributed, 'is_ha': is_ha}

    def _setUp(self):
        network = cloud.api().network
        self.router = router = network.create_router(**self._kind)
        self.addCleanup(network.delete_router, router)
        if router.is_ha:
            self.fail_over_to(HOST)
        elif not router.is_distributed:
            cloud.run('cloud-router', HOST.name, router.id)
        self._public = network.find_network('public').id
        gateway = {'network_id': self._public}
        network.update_router(router, external_gateway_info=gateway)
        for subnet in self._subnets:
            network.add_interface_to_router(router, subnet=subnet.id)
            self.addCleanup(
                network.remove_interface_from_router, router, subnet=subnet.id
            )

    def fail_over_to(self, winner):
        """Cut the other host's keepalived off, which then gives way."""
        network, router = cloud.api().network, self.router

        def ports():
            found = network.ports(device_id=router.id, status='ACTIVE')
            ours = (each for each in found if '_ha_' in each.device_owner)
            return {each.binding_host_id: each for each in ours}

        def leaders():
            agents = network.routers_hosting_l3_agents(router)
            return [each.host for each in agents if each.ha_state == 'active']

        cloud.wait_until(lambda: len(ports()) == 2, 'both hosts have it')
        for name, port in ports().items():
            cloud.Host(name).run(
                *('ip', '-n', f'qrouter-{router.id}', 'link', 'set'),
                cloud.device('ha-', port),
                'up' if name == winner.name else 'down',
            )
        cloud.wait_until(
            lambda: leaders() == [winner.name], f'{winner.name} has the lead'
        )

    def floating_address(self, guest):
        network = cloud.api().network
        made = network.create_ip(
            floating_network_id=self._public, port_id=guest.port.id
        )
        self.addCleanup(network.delete_ip, made)
        return made.floating_ip_address


class Guest(cloud.Guest):
    """It is reached without a router, and may be sent a stream."""

    def __init__(self, host, network_name, image='container'):
        super().__init__(host, image=image, boots=False)
        self.network_name = network_name

    def _setUp(self):
        super()._setUp()
        cloud.api().network.create_security_group_rule(
            security_group_id=self.security_group.id,
            direction='ingress',
            protocol='tcp',
            port_range_min=_PORT,
            port_range_max=_PORT,
        )

    def beside(self):
        return ('ip', 'netns', 'exec', f'qdhcp-{self.port.network_id}')

    def wait_to_reach(self, address):
        cloud.wait_until(
            lambda: (
                not self.run(
                    f'ping -c 1 -w 5 {address}', check=False
                ).returncode
            ),
            f'it reaches {address}',
        )

    def says(self, command):
        """Return the rows that a command of ours has for its port."""
        words = ('cloud-internalport', command, '--port', self.port.id)
        return json.loads(HOST.run(*words, '-fjson', check=False).stdout)

    def wait_for_standing(self, start):
        cloud.wait_until(
            lambda: self.says('status')[0]['bypass'].startswith(start),
            f'the status of its bypass starts with "{start}"',
            timeout_s=30,
            poll_s=3,
        )


class Stream(fixtures.Fixture):
    """One connection that carries ``PACKETS_S``, for half an hour at most."""

    def __init__(self, sender, receiver, protocol='udp', address=None):
        self.sender, self.receiver = sender, receiver
        self._protocol = protocol
        self._address = address or cloud.address(receiver.port)

    def _setUp(self):
        self.sender.wait_to_reach(self._address)
        iperf3 = f'iperf3 -p {_PORT} -i 0 --forceflush'
        said = self._start(self.receiver, f'{iperf3} -s -1')
        while b'listening' not in (line := said.readline()):
            if not line or b'error' in line:
                raise AssertionError(f'iperf3 has not started: {line}')
        self._start(
            self.sender,
            f'{iperf3} -c {self._address} -t 1800 '
            f'-l {_BYTES} -b {8 * _BYTES * PACKETS_S} --pacing-timer 5000 '
            + ('--udp' if self._protocol == 'udp' else '--no-delay'),
        )

    def _start(self, guest, command):
        # The end of ssh would not end it, but the end of its input does.
        script = f'{command} 2>&1 & read _; kill -9 $! 2>/dev/null'
        pipes = {'stdin': subprocess.PIPE, 'stdout': subprocess.PIPE}
        process = subprocess.Popen(guest.ssh(script), bufsize=0, **pipes)
        self.addCleanup(process.communicate, timeout=60 * cloud.PATIENCE)
        return process.stdout


#: Packets a second, at a guest's tap and at Open vSwitch's port.
Rates = collections.namedtuple('Rates', 'guest switch')


def sent(guest):
    tap, qvb = (cloud.device(prefix, guest.port) for prefix in ('tap', 'qvb'))
    return Rates(*_rates(HOST, (tap, 'rx_packets'), (qvb, 'tx_packets')))


def received(guest, host=HOST):
    tap, qvb = (cloud.device(prefix, guest.port) for prefix in ('tap', 'qvb'))
    # A guest that is emulated twice over is too slow to take them all.
    taken, left, switched = _rates(
        host, (tap, 'tx_packets'), (tap, 'tx_dropped'), (qvb, 'rx_packets')
    )
    return Rates(taken + left, switched)


def tunnelled():
    """Return the packets a second that leave by the host's card."""
    return _rates(HOST, ('underlay', 'tx_packets'))[0]


def _rates(host, *sides):
    counters = ['/sys/class/net/{}/statistics/{}'.format(*s) for s in sides]

    def read():
        uptime, *counts = host.output(
            'cat', '/proc/uptime', *counters
        ).splitlines()
        return [float(uptime.split()[0]), *map(int, counts)]

    before = read()
    time.sleep(_WINDOW_S)
    seconds, *counts = (now - was for now, was in zip(read(), before))
    return [round(count / seconds) for count in counts]
