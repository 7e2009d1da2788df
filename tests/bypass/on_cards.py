# SPDX-License-Identifier: Apache-2.0
"""Over the drivers of QEMU's network cards, in the place of veths."""

import itertools
import os
import pathlib

from os_vif_internalport.bench.lab.sandbox import programs
from os_vif_internalport.kernel import links
from os_vif_internalport.kernel import namespaces
from os_vif_internalport.kernel import tc
from tests.bpf import frames
from tests.bypass import case
from tests.bypass import cloud
from tests.bypass import traffic

#: Each is a cable, with a card of that driver at each host.
CABLES = {
    f'{driver[0]}{number}': driver
    for driver in ('virtio-net-pci', 'e1000e')
    for number in (1, 2)
}
#: The VM's first network namespace, which has the cards, is open as this.
FIRST_NAMESPACE = 9
VTEP, CARD = cloud.VTEP, cloud.CARD


def mac(cable, index):
    return f'02:00:00:00:{[*CABLES].index(cable):02x}:{index:02x}'


def straight(one, other):
    return (
        [f'link set {one} name {VTEP}', f'link set {other} name {CARD}'],
        [f'link set {VTEP} name {one}', f'link set {CARD} name {other}'],
    )


BOND = (
    [
        f'link add {CARD} mtu 1600 type bond mode balance-xor '
        'xmit_hash_policy layer3+4',
        *(f'link set {each} master {CARD}' for each in ('v1', 'e1')),
        f'link add {VTEP} link {CARD} type vlan id 4000',
    ],
    [f'link del {VTEP}', f'link del {CARD}'],
)
# As OpenStack-Ansible has it: the provider bridge's way out is a Linux bridge.
UNKNOWN = (
    [
        f'link set v1 name {VTEP}',
        'link add aux up type bridge',
        'link set v2 up master aux',
    ],
    [f'link set {VTEP} name v1', 'link del aux', 'link set v2 down'],
)


class CardTest(case.Case):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cloud.run(cls.host.name, f'ip link del {VTEP}')
        cloud.run(cls.host.name, f'ip link del {CARD}')
        first = pathlib.Path(f'/proc/{os.getpid()}/fd/{FIRST_NAMESPACE}')
        with namespaces.inside(first):
            names = {link.mac: link.name for link in links.read_every()}
            programs.ip(
                *(
                    f'link set {names[mac(cable, host.index)]} mtu 1600 '
                    f'netns {host.name} name {cable}'
                    for cable in CABLES
                    for host in cls.hosts
                )
            )

    def setUp(self):
        """No port says yes until there are cards."""
        for host in self.hosts:
            host.start_agent()

    def lay(self, layout, offloads='on'):
        features = ' '.join(
            f'{f} {offloads}' for f in ('tx', 'sg', 'tso', 'gro')
        )
        for host in self.hosts:
            for cable in CABLES:
                # Open vSwitch leaves one on each member of a bond.
                with cloud.inside(host.name):
                    tc.delete_qdisc(links.index_of(cable), 'ingress')
                cloud.run(host.name, f'ethtool -K {cable} {features}')
                shown = cloud.run(host.name, f'ethtool -k {cable}')
                self.assertIn(f'tcp-segmentation-offload: {offloads}', shown)
            programs.ip(*layout[0], namespace=host.name)
            up = [VTEP, CARD] if layout is not UNKNOWN else [VTEP]
            address = f'203.0.113.{host.index + 1}/24 dev {VTEP}'
            programs.ip(
                f'address add {address}',
                *(f'link set {each} up' for each in up[::-1]),
                namespace=host.name,
            )
            self.addCleanup(
                programs.ip,
                f'address del {address}',
                *(f'link set {each} down' for each in up),
                *layout[1],
                namespace=host.name,
            )

    def assertBypassed(self):
        cloud.await_all(self.hosts)
        for path, version in itertools.product(('vlan', 'vxlan'), (4, 6)):
            with self.subTest(path=path, version=version):
                for protocol in (frames.UDP, frames.TCP):
                    flow = self.flow(path, version, protocol)
                    frame = flow.frame(bytes(range(200)))
                    [slow] = flow.send([frame], quiet_s=1)
                    fast, _ = flow.warm(frame=frame).burst(frame=frame)
                    self.assertEqual([slow] * traffic.BURST, fast)
                    flow.close()
                self.assertStreams(path, version)

    def test_virtio(self):
        self.lay(straight('v1', 'v2'))
        self.assertBypassed()

    def test_virtio_without_offloads(self):
        self.lay(straight('v1', 'v2'), 'off')
        self.assertBypassed()

    def test_e1000e(self):
        self.lay(straight('e1', 'e2'))
        self.assertBypassed()

    def test_e1000e_without_offloads(self):
        self.lay(straight('e1', 'e2'), 'off')
        self.assertBypassed()

    def test_a_bond_with_a_vlan_under_the_tunnel(self):
        self.lay(BOND)
        self.assertBypassed()

    def test_an_unknown_layout_takes_the_slow_way_and_says_so(self):
        self.lay(UNKNOWN)
        for host in self.hosts:
            add = (
                'add-port br-prv to-aux -- set Interface to-aux type=internal'
            )
            host.switch.vsctl(*add.split())
            self.addCleanup(host.switch.vsctl, 'del-port', 'to-aux')
            cloud.run(host.name, 'ip link set to-aux up master aux')
        self.host.await_standing(cloud.E, 'has a card as its port')
        flow = self.flow('vlan')
        self.assertSlow(flow)
        self.assertEqual(traffic.BURST, len(flow.burst()[0]))
