# SPDX-License-Identifier: Apache-2.0
"""Both packages ask for what requirements.txt does, at the same bounds."""

import re

import testtools

from tests.packages import debian


def bounds(path, pattern):
    found = re.findall(pattern, path.read_text(), re.M)
    return {
        re.sub('[._]', '-', name).replace('openvswitch', 'ovs'): version
        for name, version in found
    }


class RequirementsTest(testtools.TestCase):
    def assertAgrees(self, name, pattern):
        wanted = bounds(debian.CHECKOUT / 'requirements.txt', r'^(\S+)>=(.*)')
        self.assertIn('os-vif', wanted)
        self.assertEqual(wanted, bounds(debian.PACKAGING / name, pattern))

    def test_deb(self):
        self.assertAgrees(
            'debian/control', r'^ python3-(\S+) \(>= (?:\d:)?(.*)\)'
        )

    def test_rpm(self):
        self.assertAgrees(
            'rpm/python-os-vif-internalport.spec',
            r'^Requires: +python3-(\S+) >= (?:\d:)?(.*)',
        )
