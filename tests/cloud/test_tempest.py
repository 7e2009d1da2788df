# SPDX-License-Identifier: Apache-2.0
"""Our Tempest plugin passes on a good cloud, and fails on a bad one."""

import json
import pathlib
import re
import time

import fixtures

from tests.cloud import cloud
from tests.cloud import configured

WORKSPACE = pathlib.Path('/run/cloud/tempest')
RESULTS = WORKSPACE / 'internalport-results'
BRIEF = 'test_router_to_vm|test_security_groups_over|are_indexed'
SECURITY_GROUPS = (
    'test_cross_tenant_traffic',
    'test_in_tenant_traffic',
    'test_multiple_security_groups',
    'test_port_security_disable_security_group',
    'test_port_update_new_security_group',
)


class TempestTestCase(cloud.TestCase):
    def tempest(self, regex, status, unjudged=0, **options):
        """Return what Tempest prints, with these options of ours changed."""
        variables = [
            f'OS_INTERNALPORT__{name.upper()}={value}'
            for name, value in options.items()
        ]
        # These tests would skip.
        but = '(?!.*are_indexed)' if cloud.BPF else ''
        but += '' if 'qos' in options else '(?!.*limit_holds)'
        but += '' if 'bypass' in options else '(?!.*test_bypass)'
        done = cloud.run(
            *('env', f'--chdir={WORKSPACE}', *variables),
            *('tempest', 'run', '--serial', '--regex'),
            f'^{but}internalport.*({regex})',
            check=False,
            timeout_s=1800,
        )
        with (WORKSPACE / 'runs.log').open('a') as log:
            log.write(done.stdout)
        self.assertEqual(status, done.returncode, done.stdout + done.stderr)
        self.assertIn(f'Skipped: {unjudged}\n', done.stdout)
        skips = re.findall('SKIPPED: measured, but cannot judge', done.stdout)
        self.assertEqual(unjudged, len(skips), done.stdout)
        return done.stdout

    def verdicts(self, path):
        text = (RESULTS / path / 'result.json').read_text()
        found = [check['detail'] for check in json.loads(text)['checks']]
        print('', *found, sep='\n', flush=True)
        return '\n'.join(found)

    def assert_upstream_passes(self, module, test_class, method, prefix=()):
        """Read a test first: some call public or metadata addresses."""
        name = f'tempest.scenario.{module}.{test_class}.{method}'
        command = (*prefix, 'python', '-m', 'unittest', name)
        done = cloud.run(*command, timeout_s=600)
        # A skip would read "OK (skipped=1)".
        self.assertRegex(done.stderr, r'Ran 1 test in \S+\s+OK\n')

    def assert_upstreams_security_groups_pass(self, prefix=()):
        for method in SECURITY_GROUPS:
            self.assert_upstream_passes(
                'test_security_groups_basic_ops',
                'TestSecurityGroupsBasicOps',
                *(method, prefix),
            )

    def script(self, text):
        # The lab VM sees the workspace, but has a /tmp of its own.
        folder = self.useFixture(fixtures.TempDir(rootdir=WORKSPACE)).path
        path = pathlib.Path(folder, 'script')
        path.write_text(f'#!/bin/sh\n{text}')
        path.chmod(0o755)
        return path


class GateTest(TempestTestCase):
    """Only tests/kernel_cloud can show that it judges speed."""

    def test_it_passes_behaviour_and_only_measures_speed(self):
        before = [host.leftovers() for host in cloud.HOSTS]
        regex, unjudged = ('test', 5) if cloud.FULL else (BRIEF, 1)
        for _ in range(3 if cloud.FULL else 1):
            start = time.monotonic()
            self.tempest(regex, 0, unjudged, seconds=1)
            print(f'[{time.monotonic() - start:.0f} s]', end=' ', flush=True)
        result = json.loads((RESULTS / 'router-to-vm/result.json').read_text())
        self.assertEqual((False, []), (result['partial'], result['checks']))
        self.assertEqual(
            {'router-to-vm', 'vm-to-router'},
            {ratio['cell']['path'] for ratio in result['ratios']},
        )
        # A host may have had more: an earlier test's router goes by and by.
        for host, had in zip(cloud.HOSTS, before):
            self.assert_soon_empty(lambda h=host, b=had: h.leftovers() - b)


class EarlyFaultTest(TempestTestCase):
    def test_an_unreachable_host_is_named(self):
        said = self.tempest(
            'test_across_hosts', 1, ssh_command='ssh -oControlPath=none -p 1'
        )
        self.assertIn('cannot reach the host compute2', said)

    @cloud.full_only
    def test_the_stock_driver_is_named(self):
        self.useFixture(
            configured.NovaOption(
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
    def test_a_gate_on_the_userspace_datapath_fails(self):
        said = self.tempest('test_vm_to_vm', 1, gated_paths='vm-to-vm')
        self.assertIn('cannot judge speed: compute1 has the userspace', said)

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
