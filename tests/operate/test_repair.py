# SPDX-License-Identifier: Apache-2.0
"""What ``repair`` mends by itself. What takes the agent needs the cloud."""

import socket
import subprocess

from tests import compute_host
from tests.compute_host import ip
from tests.operate import commands


class RepairTest(commands.TestCase):
    def test_a_healthy_host_has_nothing_to_mend(self):
        self.bound_port(), self.bound_port('veth')
        self.assertIn('nothing to mend', self.internalport('repair').stdout)

    def test_it_rewires_what_a_dry_run_only_lists(self):
        loose, bridgeless = (self.bound_port(mtu=1450) for _ in range(2))
        cut = self.bound_port('veth', mtu=1450)
        for port in (loose, bridgeless, cut):
            self.attach_tap(port)
        ip(f'link set {loose.qvb} nomaster')
        ip(f'link delete {bridgeless.qbr}')
        ip(f'link delete {cut.qvb}')

        said = self.internalport('repair --dry-run', 1).stdout
        self.assertIn(f'put {loose.qvb} in {loose.qbr}', said)
        self.assertNotIn('master', compute_host.links()[loose.qvb])

        self.internalport('repair')
        self.assertWired(loose)
        self.assertWired(bridgeless)
        self.assertWired(cut, 'veth')
        tap = compute_host.links()[bridgeless.tap]
        self.assertEqual(bridgeless.qbr, tap['master'])
        self.assertEqual(7, self.row('Port', cut.qvo)['tag'])
        self.internalport('status')

    def test_the_row_of_a_departed_guest_is_not_revived(self):
        port = self.bound_port('veth', filtered=False)
        ip(f'link delete {port.qbr}')
        ip(f'link delete {port.qvb}')
        self.assertIn('only its row', self.internalport('repair', 1).stdout)
        self.assertNotIn(port.qbr, compute_host.links())
        self.internalport('repair --remove-orphans')
        self.assertNothingLeft()

    def test_an_orphan_is_set_down_and_removed_only_on_request(self):
        idle = self.bound_port('veth')
        running = self.attach_tap(self.bound_port('veth'))
        for port in (idle, running):
            self.switch.vsctl('del-port', port.qvo)

        said = self.internalport('repair', 1).stdout
        self.assertIn(f'{idle.id[:11]}: still orphaned', said)
        self.assertEqual('', self.switch.vsctl('list-ports', 'br-int'))
        for device in (idle.qbr, idle.qvb, idle.qvo, running.qbr):
            self.assertNotIn('UP', compute_host.links()[device]['flags'])

        self.internalport('repair --remove-orphans', 1)
        left = compute_host.links()
        self.assertEqual([], [name for name in left if idle.id[:11] in name])
        self.assertIn(running.qbr, left)
        self.assertEqual({}, self.notes())

    def test_a_deleted_instances_port_is_told_from_a_stopped_ones(self):
        deleted, stopped = self.bound_port(), self.bound_port()
        instances = self.folder / 'instances'
        with (self.folder / 'nova.conf').open('a') as conf:
            conf.write(f'[DEFAULT]\nstate_path = {self.folder}\n')
        # The agent does this to a port that is deleted, and to a disabled one.
        for port in (deleted, stopped):
            self.switch.vsctl('set', 'Port', port.row, 'tag=4095')
        self.internalport('status')
        ids = self.row('Interface', stopped.row)['external_ids']
        (instances / ids['vm-uuid']).mkdir(parents=True)

        found = self.listing('status', 'port', status=1)
        self.assertEqual([], found[stopped.id]['problems'])
        self.assertRegex(found[deleted.id]['problems'][0], '^orphaned: its in')
        self.internalport('repair --remove-orphans')
        self.assertEqual([stopped.id], [*self.listing('status', 'port')])
        self.assertNotIn(deleted.qbr, compute_host.links())

    def test_the_hosts_log_gets_what_was_done(self):
        port = self.bound_port()
        ip(f'link set {port.qvb} down')
        log = self.enterContext(
            socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        )
        log.bind(f'{self.folder}/log')
        log.settimeout(1)
        with_our_log = """
            cp -a /dev/null /dev/urandom . && mount -t tmpfs tmpfs /dev &&
            cp -a null urandom /dev && ln -s "$PWD/log" /dev && exec "$@"
        """
        subprocess.run(
            ['unshare', '--mount', 'sh', '-c', with_our_log, 'sh']
            + [commands.PROGRAM, 'repair', '--config-file', 'nova.conf'],
            cwd=self.folder,
            capture_output=True,
            check=True,
        )
        self.assertRegex(
            log.recv(999).decode(),
            rf'internalport\S+ repair by uid \d+: port {port.id}: rewired',
        )

    def test_a_foreign_device_is_reported_and_left(self):
        port = self.bound_port()
        ip(f'link delete {port.qbr}')
        ip(f'tuntap add {port.qbr} mode tap')
        said = self.internalport('repair --remove-orphans', 1).stdout
        self.assertIn('held by a foreign tun device', said)
        self.assertIn(port.qbr, compute_host.links())
