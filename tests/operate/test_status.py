# SPDX-License-Identifier: Apache-2.0
from os_vif_internalport.host import links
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

    def test_text_from_ovsdb_cannot_drive_the_terminal(self):
        port = self.bound_port()
        self.switch.vsctl(
            'set', 'Interface', port.qvb, r'external_ids:vm-uuid="\u001b[2J"'
        )
        self.assertIn(r'\x1b[2J', self.internalport('status').stdout)

    def test_without_iptables_the_rules_are_unknown(self):
        self.bound_port(filtered=False)
        (self.folder / 'ip').symlink_to(compute_host.run('which', 'ip')[:-1])
        done = self.internalport('status', env={'PATH': str(self.folder)})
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

    def test_it_sees_devices_just_as_a_plug_does(self):
        ours, stocks = self.bound_port(), self.bound_port('veth')
        ip(f'link set {ours.qbr} down type bridge stp_state 1')
        names = [ours.qbr, ours.qvb, stocks.qbr, stocks.qvb, stocks.qvo]
        everything = links.read_all()
        self.assertEqual(
            links.read(names), {name: everything[name] for name in names}
        )
