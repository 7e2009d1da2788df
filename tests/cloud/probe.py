# SPDX-License-Identifier: Apache-2.0
"""A steady probe of ports' firewalls, from the router's namespace.

Packets are counted in mangle POSTROUTING on the compute hosts. A bridged
packet gets there only if it has passed FORWARD, whatever the guest is doing.
"""

import contextlib
import re
import subprocess
import sys
import uuid

from tests.cloud import cloud

# The sender needs only the standard library, and starts at once.
_SENDER = """
import itertools, select, socket, sys, time

rate, limit_s, *ports = map(float, sys.argv[1:5])
targets = list(itertools.product(sys.argv[5:], map(int, ports)))
sender = socket.socket(type=socket.SOCK_DGRAM)
start = time.monotonic()
for tick in range(int(rate * limit_s)):
    for target in targets:
        sender.sendto(b'probe', target)
    pause_s = max(0, start + (tick + 1) / rate - time.monotonic())
    if select.select([sys.stdin], [], [], pause_s)[0]:
        sys.exit()
sys.exit('the probe reached its time limit')
"""


class Probe:
    """Sends UDP to a closed and an open port of each Neutron port.

    ``leaked`` and ``passed`` count what got past the firewall to each, on any
    host. They can be read inside the ``with`` block and after it.
    """

    def __init__(self, *ports, rate=200, limit_s=600):
        self._ports = ports
        self._rate = rate
        self._limit_s = limit_s
        self._label = f'probe-{uuid.uuid4()}'
        self._final_rules = None
        self._on_arrival = 0

    @property
    def leaked(self):
        return sum(self._counts(cloud.CLOSED_UDP_PORT)) - self._on_arrival

    @property
    def passed(self):
        return sum(self._counts(cloud.OPEN_UDP_PORT))

    @property
    def reached(self):
        """How many of the Neutron ports have got a packet."""
        return sum(map(bool, self._counts(cloud.OPEN_UDP_PORT)))

    def allow_for_arrival(self):
        """Count leaks from now on, after a port has come to a host.

        Neutron's agent gives such a port its VLAN before its rules, so it is
        open for a moment, with the stock driver too.
        """
        print(f'[{self.leaked} passed on arrival]', end=' ', flush=True)
        self._on_arrival += self.leaked

    def wait_until_passing(self):
        """Wait for a further packet to get through to the open port."""
        before = self.passed
        cloud.wait_until(lambda: self.passed > before, 'the probe passes')

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            for port in self._ports:
                self._pin_neighbour(stack, port)
            for host in cloud.HOSTS:
                self._change_counters(host, '-I')
                stack.callback(self._change_counters, host, '-D')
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

    def _change_counters(self, host, action):
        rules = ''
        for port in self._ports:
            tap = cloud.device('tap', port)
            rule = (
                f'{action} POSTROUTING -d {cloud.address(port)} -p udp '
                f'--dport {{}} -m comment --comment {self._label}'
            )
            # A packet that is flooded to another guest can leak there, but
            # does not show that this port works.
            rules += (
                f'{rule.format(cloud.CLOSED_UDP_PORT)}\n'
                f'{rule.format(cloud.OPEN_UDP_PORT)} -m physdev '
                f'--physdev-is-bridged --physdev-out {tap}\n'
            )
        host.run(
            'iptables-restore', '--noflush', stdin=f'*mangle\n{rules}COMMIT\n'
        )

    def _start_sender(self, stack):
        numbers = (cloud.CLOSED_UDP_PORT, cloud.OPEN_UDP_PORT)
        sender = subprocess.Popen(
            [
                *(*cloud.in_router(), sys.executable, '-Sc', _SENDER),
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

    def _rules(self):
        return '\n'.join(
            host.output('iptables-save', '--counters', '-t', 'mangle')
            for host in cloud.HOSTS
        )

    def _keep_counts(self):
        self._final_rules = self._rules()

    def _counts(self, number):
        counts = re.findall(
            rf'^\[(\d+):.* --dport {number} .*{self._label}',
            self._final_rules or self._rules(),
            re.MULTILINE,
        )
        if len(counts) != len(self._ports) * len(cloud.HOSTS):
            raise AssertionError('a counting rule has gone')
        return list(map(int, counts))
