# SPDX-License-Identifier: Apache-2.0
"""What ``convert`` refuses. Conversions themselves need the cloud."""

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
        vsctl = self.switch.vsctl
        dead, policed, loose = (self.bound_port('veth') for _ in range(3))
        vsctl('set', 'Port', dead.qvo, 'tag=4095')
        vsctl('set', 'Interface', policed.qvo, 'ingress_policing_rate=1000')
        ip(f'link set {loose.qvb} down')
        reasons = {
            dead: 'it is unbound or disabled',
            policed: 'its bandwidth limit would act the wrong way',
            loose: 'miswired',
            self.bound_port('veth', bridge='tbr-1'): "it is a trunk's parent",
            self.bound_port('veth', filtered=False): 'unfiltered',
            self.bound_port('internal', filtered=False): 'unfiltered',
        }
        done = self.bound_port()
        output = self.convert('--to internal', 1).stdout
        for port, reason in reasons.items():
            self.assertIn(f'{port.id}: refused: {reason}', output)
        self.assertIn(f'{done.id}: already internal', output)

    def test_an_agent_that_does_not_answer_stops_the_run(self):
        self.bound_port()
        self.bound_port()
        output = self.convert('--to veth --agent-timeout 1', 1).stdout
        self.assertIn("refused: Neutron's agent did not answer", output)
        self.assertNotIn('[2/2]', output)

    def test_a_host_with_the_stock_driver_keeps_its_veths(self):
        self.bound_port('veth')
        self.write_nova_conf(driver='libvirt.LibvirtDriver')
        output = self.convert('--to internal', 1).stdout
        self.assertIn('stock nova-compute cannot start', output)

    def test_without_iptables_no_port_could_be_guarded(self):
        self.bound_port()
        (self.folder / 'ip').symlink_to(compute_host.run('which', 'ip')[:-1])
        done = self.convert('--to veth', 1, env={'PATH': str(self.folder)})
        self.assertIn('iptables is not installed', done.stdout)

    def test_an_unknown_port_is_named_before_any_is_touched(self):
        port = self.bound_port()
        done = self.convert(f'--to veth --port {port.id} --port other', 2)
        self.assertIn('no hybrid port other', done.stderr)

    def test_a_dry_run_prints_the_steps_of_the_chosen_port(self):
        port, other = self.bound_port('veth'), self.bound_port('veth')
        arguments = f'--to internal --port {port.id} --dry-run'
        output = self.convert(arguments, 0).stdout
        self.assertIn(f'replace {port.qvo} with {port.qvb} on br-int', output)
        self.assertNotIn(other.id, output)
