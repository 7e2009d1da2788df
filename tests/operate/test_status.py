# SPDX-License-Identifier: Apache-2.0
from importlib import metadata
import os
import socket

from os_vif_internalport.kernel import locks
from tests import compute_host
from tests.compute_host import ip
from tests.operate import commands


class StatusTest(commands.TestCase):
    def test_it_lists_each_hybrid_port_and_nothing_else(self):
        ours, stocks = self.bound_port(mtu=1450), self.bound_port('veth')
        ip('link add qbr-mine type bridge')
        self.assertEqual(
            {
                port.id: {
                    'port': port.id,
                    'instance': port.instance.uuid,
                    'link': kind,
                    'mtu': mtu,
                    'vlan': 7,
                    'problems': [],
                    'veth_because': None,
                    'bypass': None,
                    'parent': None,
                    'host': socket.gethostname(),
                    'version': metadata.version('os-vif-internalport'),
                }
                for port, kind, mtu in (
                    (ours, 'internal', 1450),
                    (stocks, 'veth', 1500),
                )
            },
            self.listing('status', 'port'),
        )

    def test_it_names_each_fault_and_changes_nothing(self):
        vsctl = self.switch.vsctl
        loose, orphan, half, policed, shaped = (
            self.bound_port() for _ in range(5)
        )
        unfiltered = self.bound_port(filtered=False)
        policed_veth = self.bound_port('veth')
        ip(f'link set {loose.qvb} nomaster')
        vsctl('del-port', orphan.qvb)
        vsctl(
            *('set', 'Open_vSwitch', '.'),
            f'external_ids:internalport-convert-{half.id}="veth,{half.mac}"',
        )
        for port in (policed, policed_veth):
            vsctl('set', 'Interface', port.row, 'ingress_policing_rate=1000')
        vsctl(
            *f'set Port {shaped.qvb} qos=@qos -- --id=@qos create QoS '
            'type=linux-htb queues:0=@queue -- --id=@queue create Queue '
            'other_config:max-rate=1000000'.split()
        )

        found = self.listing('status', 'port', status=1)
        self.assertNotIn('master', compute_host.links()[loose.qvb])
        self.assertEqual(
            {
                loose.id: ['miswired'],
                orphan.id[:11]: ['orphaned'],
                half.id: ['half-converted'],
                policed.id: ['wrong-direction'],
                shaped.id: ['wrong-direction'],
                unfiltered.id: ['unfiltered'],
                policed_veth.id: [],
            },
            {
                port_id: [text.partition(':')[0] for text in row['problems']]
                for port_id, row in found.items()
            },
        )
        self.assertIn(f'put {loose.qvb} in', found[loose.id]['problems'][0])
        self.assertIn('convert --to veth', found[half.id]['problems'][0])
        self.assertIn('limit', found[policed_veth.id]['veth_because'])
        with locks.hold(half.qvb, 1):
            said = self.internalport(f'status --port {half.id} -f value', 1)
        self.assertIn('a conversion is running now', said.stdout)

    def test_it_selects_by_id_short_id_device_or_instance(self):
        ports = [self.bound_port() for _ in range(5)]
        names = (ports[0].id.upper(), ports[1].id[:11], ports[2].tap)
        arguments = ''.join(f' --port {name}' for name in names)
        arguments += f' --instance {ports[3].instance.uuid}'
        self.assertEqual(
            {port.id for port in ports[:4]},
            self.listing(f'status{arguments}', 'port').keys(),
        )
        done = self.internalport('status --instance other', 2)
        self.assertIn('this host has no instance other', done.stderr)

    def test_it_needs_no_ip_program(self):
        port = self.bound_port()
        broken = self.folder / 'ip'
        broken.write_text('#!/bin/sh\necho "[{bad"\n')
        broken.chmod(0o755)
        path = {'PATH': f'{self.folder}:{os.environ["PATH"]}'}
        self.assertIn(port.id, self.listing('status', 'port', env=path))

    def test_text_from_ovsdb_cannot_drive_the_terminal(self):
        port = self.bound_port()
        self.switch.vsctl(
            'set', 'Interface', port.qvb, r'external_ids:vm-uuid="\u001b[2J"'
        )
        self.assertIn(r'\x1b[2J', self.internalport('status').stdout)

    def test_without_iptables_the_rules_are_unknown(self):
        self.bound_port(filtered=False)
        done = self.internalport('status', 1, **self.without_iptables())
        self.assertIn('unknown: iptables is not installed', done.stderr)

    def test_without_ovsdb_it_cannot_do_its_job(self):
        with compute_host.paused(self.switch.database):
            done = self.internalport('status', status=2)
        self.assertIn('did not answer within 3 s', done.stderr)

    def test_a_missing_or_broken_nova_conf_is_named(self):
        (self.folder / 'nova.conf').write_text('[DEFAULT\n')
        self.assertIn('nova.conf', self.internalport('status', 2).stderr)
        (self.folder / 'nova.conf').unlink()
        self.assertIn('nova.conf', self.internalport('status', 2).stderr)
