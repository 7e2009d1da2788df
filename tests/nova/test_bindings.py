# SPDX-License-Identifier: Apache-2.0
"""Which ports the watcher may remind the agent of. The cloud tests ask."""

import testtools

from os_vif_internalport.nova import bindings

PORT = {
    'admin_state_up': True,
    'binding:host_id': 'here',
    'binding:profile': {},
    'binding:vif_type': 'ovs',
}


class WantedTest(testtools.TestCase):
    def test_only_a_port_that_is_enabled_and_stays_here_is_wanted(self):
        for field, value, is_wanted in (
            ('binding:profile', None, True),
            ('binding:profile', {'migrating_to': 'here'}, True),
            ('binding:profile', {'migrating_to': 'there'}, False),
            ('binding:host_id', 'there', False),
            ('binding:vif_type', 'binding_failed', False),
            ('admin_state_up', False, False),
        ):
            found = bindings.is_wanted_on('here', PORT | {field: value})
            self.assertEqual(is_wanted, found, (field, value))
