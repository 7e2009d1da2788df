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
_COUNTER = '/sys/class/net/{}/statistics/{}_packets'


class Router(fixtures.Fixture):
    """It is of the cloud's kind, and joins the networks "east" and "west"."""

    def _setUp(self):
        network = cloud.api().network
        self.router = router = network.create_router(name='routed')
        self.addCleanup(network.delete_router, router)
        if not router.is_distributed:
            self.move_to(HOST)
        gateway = {'network_id': network.find_network('public').id}
        network.update_router(router, external_gateway_info=gateway)
        for name, cidr in (
            ('east', '198.18.1.0/24'),
            ('west', '198.18.2.0/24'),
        ):
            made = network.create_network(name=name)
            self.addCleanup(network.delete_network, made)
            subnet = network.create_subnet(
                network_id=made.id, ip_version=4, cidr=cidr
            )
            network.add_interface_to_router(router, subnet=subnet.id)
            self.addCleanup(
                network.remove_interface_from_router, router, subnet=subnet.id
            )

    def move_to(self, host):
        cloud.run('cloud-router', host.name, self.router.id)


class Guest(cloud.Guest):
    """It is reached at a floating IP, and may be sent a stream."""

    def __init__(self, host, network_name, image='container'):
        super().__init__(host, image=image, boots=False)
        self.network_name = network_name

    def _setUp(self):
        super()._setUp()
        network = cloud.api().network
        network.create_security_group_rule(
            security_group_id=self.security_group.id,
            direction='ingress',
            protocol='tcp',
            port_range_min=_PORT,
            port_range_max=_PORT,
        )
        self._floating = network.create_ip(
            floating_network_id=network.find_network('public').id,
            port_id=self.port.id,
        )
        self.addCleanup(network.delete_ip, self._floating)

    def ssh(self, command):
        timeout = f'-oConnectTimeout={5 * cloud.PATIENCE}'
        return ('ssh', timeout, self._floating.floating_ip_address, command)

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

    def __init__(self, sender, receiver, protocol='udp'):
        self.sender, self.receiver = sender, receiver
        self._protocol = protocol

    def _setUp(self):
        iperf3 = f'iperf3 -p {_PORT} -i 0 --forceflush'
        said = self._start(self.receiver, f'{iperf3} -s -1')
        while b'listening' not in (line := said.readline()):
            if not line or b'error' in line:
                raise AssertionError(f'iperf3 has not started: {line}')
        self._start(
            self.sender,
            f'{iperf3} -c {cloud.address(self.receiver.port)} -t 1800 '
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
    return _rates(guest.port, HOST, tap='rx', qvb='tx')


def received(guest, host=HOST):
    return _rates(guest.port, host, tap='tx', qvb='rx')


def _rates(port, host, **sides):
    counters = [
        _COUNTER.format(cloud.device(prefix, port), side)
        for prefix, side in sides.items()
    ]

    def read():
        uptime, *counts = host.output(
            'cat', '/proc/uptime', *counters
        ).splitlines()
        return [float(uptime.split()[0]), *map(int, counts)]

    before = read()
    time.sleep(_WINDOW_S)
    seconds, *counts = (now - was for now, was in zip(read(), before))
    return Rates(*(round(count / seconds) for count in counts))
