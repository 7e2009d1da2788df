# SPDX-License-Identifier: Apache-2.0
"""What ``convert`` refuses. Conversions themselves need the cloud."""

from os_vif_internalport.host import presence
from tests import compute_host
from tests.compute_host import ip
from tests.operate import commands


class RefusalTest(commands.TestCase):
    def convert(self, arguments, status, **kwargs):
        """Run it, and see that it changes nothing."""

        def state():
            return (
                sorted(row['_uuid'] for row in self.table('Interface')),
                self.notes(),
                set(compute_host.links()),
                compute_host.run('iptables', '-S', 'FORWARD'),
            )

        before = state()
        done = self.internalport(f'convert {arguments}', status, **kwargs)
        self.assertEqual(before, state())
        return done

    def test_each_port_that_would_come_to_harm_is_refused(self):
        self.enterContext(presence.announce(presence.DRIVER))
        vsctl = self.switch.vsctl
        unbound, policed, loose = (self.bound_port('veth') for _ in range(3))
        vsctl('clear', 'Port', unbound.qvo, 'tag')
        vsctl('set', 'Interface', policed.qvo, 'ingress_policing_rate=1000')
        ip(f'link set {loose.qvb} down')
        parent = self.bound_port('veth', bridge='tbr-1')
        reasons = {
            unbound: 'refused: it is unbound',
            policed: 'keeps its veth: it has a bandwidth limit',
            loose: 'refused: miswired',
            parent: "keeps its veth: it is a trunk's parent",
            self.bound_port('veth', filtered=False): 'refused: unfiltered',
            self.bound_port('internal', filtered=False): 'refused: unfiltered',
        }
        done = self.bound_port()
        output = self.convert('--to internal', 1).stdout
        for port, reason in reasons.items():
            self.assertIn(f'{port.id}: {reason}', output)
        self.assertIn(f'{done.id}: already internal', output)

    def test_an_agent_that_does_not_answer_stops_the_run(self):
        self.bound_port()
        self.bound_port()
        output = self.convert('--to veth --agent-timeout 1', 1).stdout
        self.assertIn("refused: Neutron's agent did not answer", output)
        self.assertNotIn('[2/2]', output)

    def test_a_port_that_must_keep_its_veth_fails_only_if_it_is_named(self):
        self.enterContext(presence.announce(presence.DRIVER))
        port = self.bound_port('veth', bridge='tbr-1')
        self.convert('--to internal', 0)
        self.convert(f'--to internal --port {port.id}', 1)

    def test_where_open_vswitch_offloads_every_port_keeps_its_veth(self):
        self.enterContext(presence.announce(presence.DRIVER))
        port = self.bound_port('veth')
        self.useFixture(compute_host.HardwareOffload(self.switch))
        output = self.convert(f'--to internal --port {port.id}', 1).stdout
        self.assertIn('keeps its veth: Open vSwitch has hw-offload', output)
        found = self.listing('check', 'check', status=1)['hardware_offload']
        self.assertEqual('warning', found['result'])

    def test_a_driver_that_is_only_configured_gets_no_internal_port(self):
        self.bound_port('veth')
        output = self.convert('--to internal', 1).stdout
        self.assertIn('nova-compute is down or runs the stock driver', output)

    def test_without_iptables_no_port_could_be_guarded(self):
        self.bound_port()
        done = self.convert('--to veth', 1, **self.without_iptables())
        self.assertIn('iptables is not installed', done.stdout)

    def test_an_unknown_port_is_named_before_any_is_touched(self):
        port = self.bound_port()
        done = self.convert(f'--to veth --port {port.id} --port other', 2)
        self.assertIn('no hybrid port other', done.stderr)

    def test_a_dry_run_prints_the_steps_of_the_chosen_port(self):
        self.enterContext(presence.announce(presence.DRIVER))
        port, other = self.bound_port('veth'), self.bound_port()
        arguments = f'--to internal --port {port.id[:11]} --dry-run'
        output = self.convert(arguments, 0).stdout
        self.assertIn(f'replace {port.qvo} with {port.qvb} on br-int', output)
        self.assertNotIn(other.id, output)
