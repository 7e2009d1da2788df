# SPDX-License-Identifier: Apache-2.0
"""What an earlier stack.sh left on the host."""

import pathlib
import subprocess

import testtools

LIBRARY = pathlib.Path(__file__).parents[3] / 'devstack/lib/internalport'

SCRIPT = """
function sudo { "$@"; }
source "$0"
for port in 0000dead-00 0000beef-00; do
    ip link add qbr$port type bridge
    ip link add qvb$port master qbr$port type veth peer name qvo$port
done
ip link add tap0000beef-00 master qbr0000beef-00 type veth peer name guest
ip link add qbr0000bad0-00 type bridge
ip link add qbridge type bridge

internalport_remove_old_ports
ip -brief link | grep -o '^q[^@ ]*'
"""


class OldPortsTest(testtools.TestCase):
    def test_only_the_ports_of_guests_that_have_gone_are_removed(self):
        left = subprocess.check_output(
            ['unshare', '--net', 'bash', '-ec', SCRIPT, LIBRARY], text=True
        )
        self.assertEqual(
            {'qbr0000beef-00', 'qvb0000beef-00', 'qvo0000beef-00', 'qbridge'},
            set(left.split()),
        )
