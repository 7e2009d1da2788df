# SPDX-License-Identifier: Apache-2.0

import json
import sys

import testtools

from os_vif_internalport.bench.lab.network import fabrics
from os_vif_internalport.bench.lab.network import isolation
from os_vif_internalport.bench.lab.network import paths
from os_vif_internalport.bench.lab.sandbox import programs
from tests.functional.bench.lab import lab
from tests.functional.bench.lab import test_run_command

COUNT = 200
SEND = f"""
import socket, sys, time
family = socket.AF_INET6 if ':' in sys.argv[1] else socket.AF_INET
sender = socket.socket(family, socket.SOCK_DGRAM)
for _ in range({COUNT}):
    sender.sendto(b'', (sys.argv[1], 9))
    time.sleep(0.001)
"""


def sent_to_guests(cloud):
    return {
        link['ifname']: link['stats64']['tx']['packets']
        for host in cloud.namespaces
        for link in json.loads(programs.run('ip', '-n', host, '-s', '-j', 'l'))
        if link['ifname'].startswith('tap')
    }


class CloudTest(testtools.TestCase):
    @lab.inside
    def test_the_native_firewall_floods_nothing_and_judges_the_routed(self):
        chosen = ['vm-to-vm', 'routed-to-vm', 'vlan-to-vm']
        chosen += ['routed-to-vm-ipv6', 'vm-to-vm-ipv6']
        cloud = paths.build(
            fabrics.named('native+2'), chosen, tap_paths=['vlan-to-vm']
        )
        # With these, each path starts on a network that has a bystander.
        for end in cloud.taps['vlan-to-vm']:
            end.vm.open(end.host)
        with isolation.awake(cloud.pids):
            for path, (client, server) in cloud.guests.items():
                before = sent_to_guests(cloud)
                self.send(client, SEND, server)
                busy = [
                    name
                    for name, count in sent_to_guests(cloud).items()
                    if count - before[name] > COUNT / 2
                ]
                self.assertEqual([server.vm.tap], busy, path)

            # Protocol 253 has no rule.
            client, server = cloud.guests['routed-to-vm']
            self.send(client, test_run_command.SEND, server, '253')
            nstat = ('nstat', '-aszj', 'IpInUnknownProtos', 'UdpNoPorts')
            self.assertEqual(
                {'IpInUnknownProtos': 0, 'UdpNoPorts': COUNT},
                json.loads(server.vm.run(nstat, 60).output)['kernel'],
            )

    @lab.inside
    def test_the_floor_carries_every_path_without_a_switch(self):
        cloud = paths.build(fabrics.named('floor'), fabrics.CLOUD_PATHS)
        self.assertEqual((), cloud.pids)
        for path, (client, server) in cloud.guests.items():
            is_remote = path.startswith(('vlan', 'vxlan'))
            self.assertEqual(is_remote, client.host != server.host, path)
            self.assertEqual('ipv6' in path, ':' in server.vm.address, path)

    def send(self, client, script, server, *arguments):
        argv = (sys.executable, '-c', script, server.vm.address, *arguments)
        done = client.vm.run(argv, 60)
        self.assertEqual(0, done.status, done.output)
