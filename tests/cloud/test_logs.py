# SPDX-License-Identifier: Apache-2.0
"""Logs that the openstack client makes, and a real guest's packets."""

import itertools
import re
import time

from tests.cloud import cloud

HOST = cloud.COMPUTE2
FILE = '/var/lib/neutron/security-groups.log'
SEND = """
import socket, sys
with socket.socket(type=socket.SOCK_DGRAM) as sender:
    sender.bind(('', int(sys.argv[2])))
    for port in sys.argv[3:]:
        sender.sendto(b'data', (sys.argv[1], int(port)))
"""


def openstack(arguments):
    return cloud.run('openstack', *arguments.split()).stdout.strip()


@cloud.full_only
@cloud.bpf_only
class LogTest(cloud.TestCase):
    def create_log(self, arguments):
        log_id = openstack(
            'network log create -f value -c ID '
            f'--resource-type security_group {arguments} log'
        )
        delete = ('openstack', 'network', 'log', 'delete', log_id)
        self.addCleanup(cloud.run, *delete, check=False)
        return log_id

    def assertLogs(self, port, **wanted):
        """Soon a packet to an open port and one to a closed give those."""
        sources = self.sources

        def is_so():
            source = next(sources)
            cloud.run(
                *(*cloud.in_router(), 'python', '-c', SEND),
                *(cloud.address(port), str(source)),
                *(str(cloud.OPEN_UDP_PORT), str(cloud.CLOSED_UDP_PORT)),
            )
            time.sleep(2 * cloud.PATIENCE)
            found = re.findall(
                r"action=(\w+) project_id=\w+ log_resource_ids=\['(.*?)'\] "
                rf'vm_port={port.id} pkt=ethernet.* udp\(.*src_port={source},',
                HOST.output('cat', FILE),
            )
            return sorted(found) == sorted(wanted.items())

        cloud.wait_until(is_so, f'the log has {wanted}', timeout_s=60)

    def test_lines_follow_the_api_and_outlast_the_agent(self):
        self.sources = itertools.count(20000)
        guest = self.useFixture(cloud.Guest(HOST, boots=False))
        group, port = guest.security_group, guest.port
        # Neutron's own extension forgets another project's at a restart.
        accept = self.create_log(
            f'--event ACCEPT --resource {group.id} --project service'
        )
        guest.boot()
        self.assertLogs(port, ACCEPT=accept)
        drop = self.create_log(f'--event DROP --target {port.id}')
        self.assertLogs(port, ACCEPT=accept, DROP=drop)
        HOST.service('restart', cloud.AGENT)
        self.assertLogs(port, ACCEPT=accept, DROP=drop)
        said = HOST.output('internalport', 'check', '--switched', '-fvalue')
        self.assertIn('logging ok the agent is set to serve logs', said)
        self.assertNotIn(' warning ', said)
        self.assert_plugged(HOST, port, 'internal')

        openstack(f'network log set --disable {accept}')
        self.assertLogs(port, DROP=drop)
        openstack(f'network log set --enable {accept}')
        openstack(f'network log delete {drop}')
        self.assertLogs(port, ACCEPT=accept)
        whole = self.create_log('--event ALL')
        openstack(f'port set --no-security-group {port.id}')
        openstack(f'network log delete {accept}')
        openstack(f'port set --security-group {group.id} {port.id}')
        self.assertLogs(port, ACCEPT=whole, DROP=whole)

    def test_neutrons_own_tests_of_logging_pass(self):
        """They only call the API. Read any other before you run it."""
        module = 'neutron_tempest_plugin.api.admin.test_logging'
        done = cloud.run(
            *('env', 'PYTHONPATH=/run/cloud/neutron-tests'),
            *('python', '-m', 'unittest', module, f'{module}_negative'),
        )
        # A skip would read "OK (skipped=1)".
        self.assertRegex(done.stderr, r'Ran 6 tests in \S+\s+OK\n')
