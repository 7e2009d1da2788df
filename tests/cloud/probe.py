# SPDX-License-Identifier: Apache-2.0
"""A steady probe of ports' firewalls, from the router's namespace.

Packets are counted as each compute host hands them to a tap. That is past any
kind of firewall, and does not depend on what the guest is doing.
"""

import collections
import contextlib
import json
import pathlib
import secrets
import shlex
import subprocess
import sys

from tests.cloud import cloud

# The sender needs only the standard library, and starts at once.
_SENDER = """
import itertools, select, socket, sys, time

mark = sys.argv[1].encode()
rate, limit_s, *ports = map(float, sys.argv[2:6])
targets = list(itertools.product(sys.argv[6:], map(int, ports)))
sender = socket.socket(type=socket.SOCK_DGRAM)
start = time.monotonic()
for tick in range(int(rate * limit_s)):
    for target in targets:
        sender.sendto(mark, target)
    pause_s = max(0, start + (tick + 1) / rate - time.monotonic())
    if select.select([sys.stdin], [], [], pause_s)[0]:
        sys.exit()
sys.exit('the probe reached its time limit')
"""


class Probe:
    """Sends UDP to a closed and an open port of each Neutron port.

    ``leaked`` and ``passed`` count what got past the firewall to each, on any
    host. They can be read inside the ``with`` block and after it. A port need
    not be plugged yet, and its tap may come and go.
    """

    def __init__(self, *ports, rate=200, limit_s=600):
        self._ports = ports
        self._rate = rate
        self._limit_s = limit_s
        self._mark = secrets.token_urlsafe(3)
        self._final_counts = None

    @property
    def leaked(self):
        return sum(
            count
            for (_, _, number), count in self._counts().items()
            if number == cloud.CLOSED_UDP_PORT
        )

    @property
    def passed(self):
        return sum(self._passed_by_port())

    @property
    def reached(self):
        """How many of the Neutron ports have got a packet."""
        return sum(map(bool, self._passed_by_port()))

    def wait_until_passing(self):
        """Wait for a further packet to get through to the open port."""
        before = self.passed
        cloud.wait_until(lambda: self.passed > before, 'the probe passes')

    def wait_until_closed(self):
        """Wait for 100 packets in a row to get through, and none to leak."""

        def is_closed():
            leaked, passed = self.leaked, self.passed
            cloud.wait_until(
                lambda: self.passed > passed + 100, 'the probe passes'
            )
            return self.leaked == leaked

        cloud.wait_until(is_closed, 'the port is closed again')

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            for port in self._ports:
                self._pin_neighbour(stack, port)
            self._counters = [
                self._start_counter(stack, host) for host in cloud.HOSTS
            ]
            # Once each has answered, it is listening.
            self._counts()
            stack.callback(self._keep_counts)
            self._start_sender(stack)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *exception):
        self._stack.close()

    def _pin_neighbour(self, stack, port):
        # Otherwise the probe would pause whenever the guest misses an ARP.
        ip = (*cloud.in_router(), 'ip')
        address = cloud.address(port)
        route = cloud.run(*ip, 'route', 'get', address).stdout.split()
        entry = (address, 'dev', route[route.index('dev') + 1])
        cloud.run(*ip, 'neigh', 'replace', *entry, 'lladdr', port.mac_address)
        stack.callback(cloud.run, *ip, 'neigh', 'del', *entry, check=False)

    def _start_counter(self, stack, host):
        script = pathlib.Path(__file__).with_name('tap_counter.py')
        command = shlex.join(['python', '-IS', str(script), self._mark])
        return stack.enter_context(
            subprocess.Popen(
                ['ssh', host.name, command],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                bufsize=0,
            )
        )

    def _start_sender(self, stack):
        numbers = (cloud.CLOSED_UDP_PORT, cloud.OPEN_UDP_PORT)
        sender = subprocess.Popen(
            [
                *(*cloud.in_router(), sys.executable, '-Sc', _SENDER),
                self._mark,
                *map(str, (self._rate, self._limit_s, *numbers)),
                *map(cloud.address, self._ports),
            ],
            stdin=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

        @stack.callback
        def stop():
            _, error = sender.communicate()
            if sender.returncode:
                raise AssertionError(f'the probe ended early: {error}')

    def _keep_counts(self):
        self._final_counts = self._counts()

    def _counts(self):
        """Return the packets so far, by tap, address and UDP port."""
        if self._final_counts is not None:
            return self._final_counts
        counts = collections.Counter()
        for counter in self._counters:
            counter.stdin.write(b'\n')
            if not (line := counter.stdout.readline()):
                raise AssertionError(f'this has ended: {counter.args}')
            for *key, count in json.loads(line):
                counts[tuple(key)] += count
        return counts

    def _passed_by_port(self):
        # A packet that is flooded to another guest can leak there, but does
        # not show that this port works.
        counts = self._counts()
        return [
            counts[
                cloud.device('tap', port),
                cloud.address(port),
                cloud.OPEN_UDP_PORT,
            ]
            for port in self._ports
        ]
