# SPDX-License-Identifier: Apache-2.0

import json

import testtools

from os_vif_internalport.bench.lab.network import cases
from os_vif_internalport.bench.lab.network import fabrics
from os_vif_internalport.bench.lab.sandbox import errors
from os_vif_internalport.bench.lab.sandbox import programs
from os_vif_internalport.bench.measure import rounds
from os_vif_internalport.bench.results import model
from tests.functional.bench.lab import lab


def build(*names):
    return [cases.build(fabrics.FABRICS[name]) for name in names]


def on(built, command):
    return programs.run(
        'ip', 'netns', 'exec', *built.namespaces, *command.split()
    )


def veths(built):
    links = json.loads(on(built, 'ip -json link show type veth'))
    return {link['ifname'][:3] for link in links if link}


class FabricTest(testtools.TestCase):
    @lab.inside
    def test_each_hybrid_fabric_has_the_link_that_it_is_named_for(self):
        veth, bare, internal = build('veth', 'veth-no-offloads', 'internal')
        self.assertEqual({'tap', 'qvb', 'qvo'}, veths(veth))
        self.assertEqual({'tap'}, veths(internal))
        for built, expected in (
            (veth, {'tap', 'qvb', 'qvo'}),
            (bare, {'tap'}),
        ):
            segmenting = {
                offload.device.split('/')[1][:3]
                for offload in built.offloads
                if offload.feature == 'tcp-segmentation-offload'
                and offload.enabled
            }
            self.assertEqual(expected, segmenting - {'qbr'})

    @lab.inside
    def test_security_groups_bind_both_devstacks_alike_and_no_other(self):
        veth, internal, plain = build(
            'devstack-veth', 'devstack-internal', 'internal'
        )
        self.assertIn('physdev', on(veth, 'iptables -S'))
        self.assertEqual(on(veth, 'iptables -S'), on(internal, 'iptables -S'))
        self.assertIn('icmp', on(internal, 'conntrack -L'))
        [from_host] = internal.pairs[fabrics.HOST_TO_VM]
        self.assertIn('qrouter-', from_host.client.prefix[-1])
        self.assertNotIn('physdev', on(plain, 'iptables -S'))
        self.assertEqual('', on(plain, 'conntrack -L'))

    @lab.inside
    def test_a_broken_path_is_an_error_and_not_a_figure(self):
        [built] = build('linux-bridge')
        [pair] = built.pairs[fabrics.HOST_TO_VM]
        on(built, f'ip link set {pair.server.tap} nomaster')
        on(built, 'ip neighbour flush all')
        method = model.Method(rounds=1, seconds=1, seed=0)
        plan = fabrics.plan(
            ['linux-bridge'], [fabrics.HOST_TO_VM], ['tcp'], method
        )
        played = rounds.play(plan, cases.TestBed({'linux-bridge': built}))
        error = self.assertRaises(errors.LabError, list, played)
        self.assertIn('linux-bridge carries no traffic', str(error))
