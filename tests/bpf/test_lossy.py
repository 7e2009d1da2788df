# SPDX-License-Identifier: Apache-2.0
"""Linux's own TCP, through a network that loses, reorders and duplicates.

The guest and its peer are namespaces with a tun device each. Each direction is
carried by a process on a CPU of its own, which does its harm both before the
firewall and after it. Not every kernel has netem.
"""

from concurrent import futures
import fcntl
import os
import random
import select
import socket
import struct

from pyroute2 import netns

from os_vif_internalport.bench.lab.sandbox import programs
from tests.bpf import agent
from tests.bpf import case
from tests.bpf import cloud as cloud_
from tests.bpf import frames
from tests.bpf import host

LOSS, DUPLICATION, REORDERING = 0.01, 0.02, 0.05
CONNECTIONS, BYTES = (40, 2_000_000) if host.FULL else (4, 400_000)

_TUNSETIFF, _BARE_TUN = 0x400454CA, 0x1001
_LONGEST_DELAY = 30
_IPV4 = 0x0800


class Harm:
    def __init__(self, seed, deliver):
        self._chance, self._deliver = random.Random(seed), deliver
        #: With how many others each lets by.
        self._held = []

    def carry(self, packet):
        chance = self._chance
        if chance.random() >= LOSS:
            for _ in range(1 + (chance.random() < DUPLICATION)):
                is_late = chance.random() < REORDERING
                self._held.append(
                    (is_late * chance.randint(1, _LONGEST_DELAY), packet)
                )
        self.release(1)

    def release(self, count):
        held, self._held = self._held, []
        for wait, packet in held:
            if wait < count:
                self._deliver(packet)
            else:
                self._held.append((wait - count, packet))


def relay(lane, mac, source, entrance, device_out, target):
    cpus = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, [cpus[lane % len(cpus)]])
    header = frames.ethernet(mac, _IPV4, b'')
    before = Harm(lane, lambda packet: entrance.send(header + packet))
    after = Harm(2 + lane, lambda packet: os.write(target, packet))
    while True:
        ready = select.select([source, device_out], [], [], 0.02)[0]
        if source in ready and (packet := os.read(source, 2000))[0] >> 4 == 4:
            before.carry(packet)
        if device_out in ready:
            after.carry(device_out.recv(2000)[frames.ETHERNET :])
        for each in () if ready else (before, after):
            each.release(_LONGEST_DELAY + 1)


def talk(end, data):
    """Send while receiving, and close."""
    end.settimeout(host.PATIENCE_S)
    with (
        end,
        futures.ThreadPoolExecutor(1) as pool,
        end.makefile('rb') as file,
    ):
        received = pool.submit(file.read)
        end.sendall(data)
        end.shutdown(socket.SHUT_WR)
        return received.result() == data


class LossyTest(case.GuestTestCase):
    filters_bridges = True

    def machine(self, address, other):
        """Return its tun device, and its sockets."""
        name = f'{self.host.name}-{address}'
        netns.pushns(name)
        self.addCleanup(netns.remove, name)
        try:
            tun = os.open('/dev/net/tun', os.O_RDWR)
            self.addCleanup(os.close, tun)
            fcntl.ioctl(
                tun, _TUNSETIFF, struct.pack('16sH22x', b'tun0', _BARE_TUN)
            )
            programs.ip(
                'link set tun0 up',
                f'address add {address} peer {other} dev tun0',
            )
            made = [socket.socket() for _ in range(1 + CONNECTIONS)]
        finally:
            netns.popns()
        for each in made:
            self.addCleanup(each.close)
            each.settimeout(host.PATIENCE_S)
        return tun, made

    def wire(self, prefix):
        with self.host.inside():
            end = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
            self.addCleanup(end.close)
            end.bind((prefix + self.short_id, _IPV4))
        return end

    def carries_all(self, driver):
        self.host.start_agent(driver, self.cloud)
        mac, own = self.cloud.ports[self.port_id].end()
        guest, guests = self.machine(own, case.PEER)
        peer, peers = self.machine(case.PEER, own)
        tap, qvb = self.wire('t'), self.wire('q')
        for arguments in (
            (0, mac, guest, tap, qvb, peer),
            (1, cloud_.OUTSIDE_MAC, peer, qvb, tap, guest),
        ):
            process = agent.FORK.Process(target=relay, args=arguments)
            process.start()
            self.addCleanup(process.join)
            self.addCleanup(process.kill)

        data, results = random.Random(0).randbytes(BYTES), []
        with futures.ThreadPoolExecutor(4 * CONNECTIONS) as pool:
            for listener, clients, address in (
                (guests[0], peers[1:], (own, 80)),
                (peers[0], guests[1:], (case.PEER, 443)),
            ):
                listener.bind(address)
                listener.listen()
                for client in clients:
                    client.connect(address)
                    results.append(pool.submit(talk, client, data))
                    results.append(
                        pool.submit(talk, listener.accept()[0], data)
                    )
        self.assertEqual(
            [True] * 4 * CONNECTIONS, [each.result() for each in results]
        )

    def test_no_connection_stalls(self):
        self.carries_all(host.BPF)

    def test_nor_does_one_under_stock(self):
        self.carries_all(host.STOCK)
