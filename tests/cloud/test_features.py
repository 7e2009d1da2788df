# SPDX-License-Identifier: Apache-2.0
"""Neutron's other features work, as their ports have a veth."""

import json
import re
import subprocess

from tests.cloud import cloud
from tests.cloud import configured
from tests.cloud import probe

HOST = cloud.COMPUTE2
AWAIT_FRAME = """
import signal, socket, sys
signal.alarm(90)
tap = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
tap.bind((sys.argv[1], 3))
while tap.recv(6).hex(':') != sys.argv[2]:
    pass
"""


def status(port):
    listed = HOST.output('internalport', 'status', '--port', port.id, '-fjson')
    [row] = json.loads(listed)
    return row


class LocalIp(configured.AgentOption):
    def __init__(self, host):
        super().__init__(host, 'agent', 'extensions', 'local_ip')

    def _setUp(self):
        self.addCleanup(self._remove_flows)
        super()._setUp()

    def _remove_flows(self):
        """The agent would do so only at its next change of ports."""
        ofctl = ('ovs-ofctl', '-O', 'OpenFlow13')
        flows = self.host.output(*ofctl, 'dump-flows', 'br-int', 'table=30')
        for match in {*re.findall(r'in_port=\d+', flows)}:
            self.host.run(*ofctl, 'del-flows', 'br-int', f'table=30,{match}')


def assert_a_local_ip_answers(test, client, server):
    """The guests share a host, whose agent has the extension."""
    network = cloud.api().network
    local_ip = network.create_local_ip(network_id=server.port.network_id)
    test.addCleanup(network.delete_local_ip, local_ip)
    association = network.create_local_ip_association(
        local_ip,
        fixed_port_id=server.port.id,
        fixed_ip=cloud.address(server.port),
    )
    test.addCleanup(
        network.delete_local_ip_association,
        local_ip,
        association.fixed_port_id,
    )
    ping = f'ping -c 1 -w 5 {local_ip.local_ip_address}'
    cloud.wait_until(
        lambda: not client.run(ping, check=False).returncode,
        'the Local IP answers',
        timeout_s=60,
    )


@cloud.full_only
class FeatureTest(cloud.TestCase):
    def test_a_trunk_that_neutron_made_outlives_a_restart_and_a_repair(self):
        network = cloud.api().network
        guest = self.useFixture(cloud.Guest(HOST, boots=False))
        trunk = network.create_trunk(port_id=guest.port.id)
        self.addCleanup(network.delete_trunk, trunk)
        self.addCleanup(guest.delete)
        with probe.Probe(guest.port) as probed:
            guest.boot()
            rows = HOST.output(
                *('ovs-vsctl', '--bare', '--columns=name', 'find'),
                *('Interface', f'external_ids:iface-id={guest.port.id}'),
            )
            self.assertEqual(
                {'qvo', 'tpi', 'tpt'}, {r[:3] for r in rows.split()}
            )
            HOST.service('restart', 'nova-compute')
            guest.wait_for_status('ACTIVE')
            probed.wait_until_passing()
        self.assert_filtered(probed)
        self.assert_subport_outlives_the_veth(guest, trunk)
        found = status(guest.port)
        self.assertEqual(('veth', []), (found['link'], found['problems']))
        self.assertIn("trunk's parent", found['veth_because'])

    def assert_subport_outlives_the_veth(self, guest, trunk):
        network, subport = cloud.api().network, guest.create_port()
        tagged = {'segmentation_type': 'vlan', 'segmentation_id': 7}
        named = {'port_id': subport.id}
        network.add_trunk_subports(trunk, [named | tagged])
        self.addCleanup(network.delete_trunk_subports, trunk, [named])
        listen = ('python', '-IS', '-c', AWAIT_FRAME)
        listen += (cloud.device('tap', guest.port), subport.mac_address)
        ping = ('ping', '-qi', '0.2', '-w', '600', cloud.address(subport))
        pings = self.enterContext(
            subprocess.Popen(
                [*cloud.in_router(), *ping], stdout=subprocess.DEVNULL
            )
        )
        self.addCleanup(pings.kill)
        HOST.run(*listen)
        # Only this way, as the userspace datapath reads no mended veth.
        HOST.run('ip', 'link', 'delete', cloud.device('qvb', guest.port))
        HOST.run(*listen)

    def test_with_hardware_offload_an_internal_port_gets_its_veth_back(self):
        guest = self.useFixture(cloud.Guest(HOST))
        self.assert_plugged(HOST, guest.port, 'internal')
        assert_alive = self.open_connection(guest)
        column = ('Open_vSwitch', '.', 'other_config')
        self.addCleanup(HOST.run, 'ovs-vsctl', 'remove', *column, 'hw-offload')
        with probe.Probe(guest.port) as probed:
            HOST.run('ovs-vsctl', 'add', *column, 'hw-offload=true')
            HOST.wait_for_veth(guest.port)
            assert_alive()
        self.assert_filtered(probed)
        self.assertIn('hw-offload', status(guest.port)['veth_because'])

    def test_with_local_ips_old_and_new_ports_get_a_veth(self):
        old = self.useFixture(cloud.Guest(HOST))
        self.assert_plugged(HOST, old.port, 'internal')
        self.useFixture(LocalIp(HOST))
        HOST.wait_for_veth(old.port)
        new = self.useFixture(cloud.Guest(HOST))
        self.assert_plugged(HOST, new.port, 'veth')
        self.assertIn('Local IP', status(new.port)['veth_because'])
        assert_a_local_ip_answers(self, old, new)
