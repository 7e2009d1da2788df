# SPDX-License-Identifier: Apache-2.0
"""Our Tempest plugin passes on a good cloud, and fails on a bad one."""

import json
import pathlib
import statistics
import time

import fixtures

from tests.cloud import cloud

WORKSPACE = pathlib.Path('/run/cloud/tempest')
RESULTS = WORKSPACE / 'internalport-results'
BRIEF = 'test_router_to_vm|test_security_groups|are_indexed'

# After a conversion to internal, all that the link gives the guest is slowed.
THROTTLE = """
internalport "$@" || exit
if [ "$1" = convert ]; then
    tap=$(echo "tap$5" | cut -c -14)
    tc qdisc del dev "$tap" root 2>/dev/null
    [ "$3" = veth ] ||
        tc qdisc add dev "$tap" root tbf rate {}mbit burst 32k latency 50ms
fi
"""


class TempestTestCase(cloud.TestCase):
    def tempest(self, regex, status, **options):
        """Return what Tempest prints, with these options of ours changed."""
        variables = [
            f'OS_INTERNALPORT__{name.upper()}={value}'
            for name, value in options.items()
        ]
        done = cloud.run(
            *('env', f'--chdir={WORKSPACE}', *variables),
            *('tempest', 'run', '--serial', '--regex'),
            f'internalport.*({regex})',
            check=False,
            timeout_s=1800,
        )
        with (WORKSPACE / 'runs.log').open('a') as log:
            log.write(done.stdout)
        self.assertEqual(status, done.returncode, done.stdout + done.stderr)
        self.assertIn('Skipped: 0', done.stdout)
        return done.stdout

    def script(self, text):
        path = pathlib.Path(self.useFixture(fixtures.TempDir()).path, 'script')
        path.write_text(f'#!/bin/sh\n{text}')
        path.chmod(0o755)
        return path


class GateTest(TempestTestCase):
    def veth_mbit_s(self, path):
        result = json.loads((RESULTS / path / 'result.json').read_text())
        self.assertFalse(result['partial'])
        return statistics.median(
            sample['value']
            for series in result['series']
            for sample in series['samples']
            if series['cell']['case'] == 'veth'
            and series['cell']['measure']['name'] == 'tcp'
        )

    def test_it_passes_until_the_internal_link_is_throttled(self):
        before = [host.leftovers() for host in cloud.HOSTS]
        for _ in range(3 if cloud.FULL else 1):
            start = time.monotonic()
            said = self.tempest('test' if cloud.FULL else BRIEF, 0)
            print(f'[{time.monotonic() - start:.0f} s]', end=' ', flush=True)
        self.assertIn('Failed: 0', said)
        cloud.wait_until(
            lambda: before == [host.leftovers() for host in cloud.HOSTS],
            'the hosts are as they were',
        )

        if cloud.FULL:
            self.assert_it_fails_when_throttled()

    def assert_it_fails_when_throttled(self):
        for path in ('router-to-vm', 'vm-to-vm'):
            throttle = self.script(THROTTLE.format(self.veth_mbit_s(path) / 3))
            said = self.tempest(path.replace('-', '_'), 1, command=throttle)
            self.assertRegex(
                said,
                rf'too slow: in tcp, {path}, internal has 0\.\d+ of the speed '
                r'of veth \(.* rounds\); the minimum is 0.7',
            )


class EarlyFaultTest(TempestTestCase):
    def test_an_unreachable_host_is_named(self):
        said = self.tempest(
            'test_across_hosts', 1, ssh_command='ssh -oControlPath=none -p 1'
        )
        self.assertIn('cannot reach the host compute2', said)

    @cloud.full_only
    def test_the_stock_driver_is_named(self):
        self.useFixture(
            cloud.NovaOption(
                cloud.COMPUTE2,
                'DEFAULT',
                'compute_driver',
                'libvirt.LibvirtDriver',
            )
        )
        said = self.tempest('test_across_hosts', 1)
        self.assertIn(
            'on compute2, nova-compute is down, or runs the st', said
        )


# Each of these boots guests.
@cloud.full_only
class LateFaultTest(TempestTestCase):
    def test_a_link_that_did_not_switch_is_named(self):
        idle = self.script('[ "$1" = convert ] || exec internalport "$@"')
        said = self.tempest('test_the_networks_mtu', 1, command=idle)
        self.assertIn('the link did not switch', said)

    def test_a_missing_router_namespace_is_named(self):
        hide = self.script('mount -t tmpfs tmpfs /run/netns; exec "$@"')
        said = self.tempest(
            'test_the_networks_mtu', 1, router_exec_prefix=f'unshare -m {hide}'
        )
        self.assertIn('compute1 has no router namespace qrouter-', said)

    def test_an_error_of_iperf3_is_named(self):
        astray = self.script(
            'case $* in *--json*) exec "$@" --port=1 --connect-timeout=500;; '
            'esac; exec "$@"'
        )
        said = self.tempest('test_router_to_vm', 1, router_exec_prefix=astray)
        self.assertIn('iperf3 failed: unable to connect to server', said)
