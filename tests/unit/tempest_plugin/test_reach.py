# SPDX-License-Identifier: Apache-2.0
"""How hosts and routers are reached. The scenarios need the cloud."""

import types

import testtools

from internalport_tempest_plugin import routers
from os_vif_internalport.bench.cloud import shell

AWKWARD = "it's $HOME; `id`"


class ShellTest(testtools.TestCase):
    def test_words_stay_words_behind_a_login_and_prefixes(self):
        # Like sshd, "sh -c" gives its one argument to a shell.
        for login in ((), ('sh', '-c')):
            place = shell.Shell('here', login=login).behind('env "A=b c"')
            self.assertEqual('b c', place.output('printenv', 'A'))
            self.assertEqual(AWKWARD, place.output('echo', AWKWARD))

    def test_a_missing_program_is_named(self):
        guest = shell.Shell('the guest')
        guest.require('sh')
        error = self.assertRaises(shell.Error, guest.require, 'iperf9')
        self.assertEqual('the guest has no iperf9.', str(error))


class RouterTest(testtools.TestCase):
    """The API's answers are given. tests/routers_cloud has real routers."""

    def host(self, router, *states):
        agents = [
            {'host': f'network{number}', 'ha_state': state}
            for number, state in enumerate(states)
        ]
        client = types.SimpleNamespace(
            list_l3_agents_hosting_router=lambda _: {'agents': agents}
        )
        return routers._host(client, {'id': 'router', **router}, 'compute')

    def test_a_legacy_router_is_on_its_agents_host(self):
        self.assertEqual('network0', self.host({}, None))
        self.assertIsNone(self.host({}))

    def test_an_ha_router_is_where_it_is_active(self):
        self.assertEqual(
            'network1', self.host({'ha': True}, 'standby', 'active')
        )
        self.assertIsNone(self.host({'ha': True}, 'standby', 'standby'))

    def test_a_distributed_router_is_on_the_servers_host(self):
        router = {'distributed': True, 'ha': True}
        self.assertEqual('compute', self.host(router, 'active'))
