# SPDX-License-Identifier: Apache-2.0
"""``run --os-cloud`` as a mere member of a project, and ``run --ssh``."""

import json
import os
import pathlib
import signal
import subprocess
import uuid

import fixtures
import openstack

from os_vif_internalport.bench.results import store
from tests.cloud import cloud
from tests.cloud import configured

SCENARIO = """
deployment:
  template: {template}
  accommodation: [pair, {room}]
execution:
  tests:
    - {{title: Ping, class: flent, method: ping}}
    - {{title: TCP, class: iperf3, bandwidth: 1M}}
"""
ON_CLOUD = ('--os-cloud=member', '--image=guest', '--flavor=small')


class NeutronQuotas(configured.NeutronOption):
    def __init__(self):
        driver = 'neutron.db.quota.driver_nolock.DbQuotaNoLockDriver'
        super().__init__('quotas', 'quota_driver', driver)


class Member(fixtures.Fixture):
    """A new project with a network of its own, and a user with one role."""

    def _setUp(self):
        identity, name = cloud.api().identity, uuid.uuid4().hex
        self.project = identity.create_project(name=name, domain_id='default')
        self.addCleanup(identity.delete_project, self.project)
        user = identity.create_user(name=name, password=name)
        self.addCleanup(identity.delete_user, user)
        role = identity.find_role('member')
        identity.assign_project_role_to_user(self.project, user, role)
        auth = {
            'auth_url': os.environ['OS_AUTH_URL'],
            'user_id': user.id,
            'password': name,
            'project_id': self.project.id,
        }
        self.clouds = json.dumps({'clouds': {'member': {'auth': auth}}})
        self.api = openstack.connect(auth=auth, load_envvars=False)
        # It looks like ours, but has no run's mark.
        network = self.api.network.create_network(
            name='internalport-bench-0123456789ab', description='mine'
        )
        self.api.network.set_tags(network, ['internalport-bench'])
        self.addCleanup(self.api.network.delete_network, network)
        key = pathlib.Path('/root/.ssh/id_ed25519.pub').read_text().strip()
        self.api.compute.create_keypair(
            name='internalport-bench-mine', public_key=key
        )

    def resources(self):
        network, compute = self.api.network, self.api.compute
        return {
            (type(each).__name__, each.id)
            for kind in (
                *(network.networks, network.subnets, network.ports),
                *(network.routers, network.ips, network.security_groups),
                *(compute.servers, compute.server_groups, compute.keypairs),
            )
            for each in kind()
        }


class BenchTestCase(cloud.TestCase):
    def setUp(self):
        super().setUp()
        self.folder = pathlib.Path(self.useFixture(fixtures.TempDir()).path)

    def start(self, *arguments):
        process = subprocess.Popen(
            ['internalport-bench', *arguments],
            cwd=self.folder,
            # None of the administrator's credentials.
            env={'PATH': os.environ['PATH'], 'HOME': str(self.folder)},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        self.enterContext(process)
        self.addCleanup(process.kill)
        return process

    def bench(self, *arguments, status=0):
        process = self.start(*arguments)
        said, _ = process.communicate(timeout=900 * cloud.PATIENCE)
        self.assertEqual(status, process.returncode, said)
        return said

    def scenario(self, template='l2.hot', room='single_room'):
        text = SCENARIO.format(template=template, room=room)
        (self.folder / 's.yaml').write_text(text)
        return 'run', 's.yaml', '--time=1', '--rounds=1', '--output=out'

    def assert_measured(self):
        result = store.read(self.folder / 'out')
        self.assertFalse(result.partial)
        measures = {series.cell.measure.name for series in result.series}
        self.assertLessEqual({'tcp', 'ping'}, measures)
        return {each.name: each.value for each in result.settings}


class TenantTest(BenchTestCase):
    def setUp(self):
        super().setUp()
        self.member = self.useFixture(Member())
        (self.folder / 'clouds.yaml').write_text(self.member.clouds)
        self.before = self.member.resources()

    def assert_as_before(self):
        self.assertEqual(self.before, self.member.resources())
        self.assertEqual([], list(self.folder.glob('.cache/*/key')))

    def start_until(self, words):
        process = self.start(*self.scenario(), *ON_CLOUD)
        said = ''
        while words not in said:
            said += (line := process.stdout.readline())
            self.assertTrue(line, said)
        return process

    @cloud.full_only
    def test_each_topology_is_measured_and_removed(self):
        for template, room, hosts in (
            ('l2.hot', 'double_room, compute_nodes: 1, zones: [nova]', '1'),
            ('l3_east_west.hot', 'single_room', '2'),
            ('l3_north_south.hot', 'single_room', '2'),
        ):
            self.bench(*self.scenario(template, room), *ON_CLOUD)
            self.assertEqual(hosts, self.assert_measured()['hosts'])
            self.assert_as_before()

    @cloud.full_only
    def test_a_failed_boot_is_named_and_leaves_nothing(self):
        compute = cloud.api().compute
        flavor = compute.create_flavor(name='vast', ram=2**22, vcpus=1, disk=1)
        self.addCleanup(compute.delete_flavor, flavor)
        said = self.bench(
            *self.scenario(), *ON_CLOUD, '--flavor=vast', status=2
        )
        self.assertIn('client-1 did not boot: No valid host', said)
        self.assert_as_before()

    @cloud.full_only
    def test_a_full_quota_is_named_before_anything_is_made(self):
        self.useFixture(NeutronQuotas())
        cloud.api().network.update_quota(
            self.member.project.id, floating_ips=1
        )
        said = self.bench(*self.scenario(), *ON_CLOUD, status=2)
        self.assertIn('floatingip: 2 needed, 1 of 1 free', said)
        self.assertNotIn('Making', said)
        self.assert_as_before()

    @cloud.full_only
    def test_ctrl_c_leaves_nothing_even_during_the_removal(self):
        process = self.start_until('Booting server-1')
        process.send_signal(signal.SIGINT)
        self.assertIn('Removing', process.stdout.readline())
        process.send_signal(signal.SIGINT)
        self.assertEqual(130, process.wait(600), process.stdout.read())
        self.assert_as_before()

    @cloud.full_only
    def test_cleanup_removes_a_killed_run_and_spares_a_live_one(self):
        cleanup = ('cleanup', '--os-cloud=member')
        process = self.start_until('Booting server-1')
        process.send_signal(signal.SIGSTOP)
        self.assertIn('kept: running', self.bench(*cleanup))
        process.kill()
        process.wait()
        self.assertRegex(self.bench(*cleanup), r'server .* removed')
        self.assert_as_before()


class SshTest(BenchTestCase):
    def test_it_measures_between_two_machines(self):
        self.bench(*self.scenario(), '--ssh', 'compute1', 'root@compute2')
        self.assertIn('version.iperf3', self.assert_measured())

    @cloud.full_only
    def test_what_is_missing_is_named_before_any_measurement(self):
        run = (*self.scenario(), '--ssh', 'compute1')
        said = self.bench(*run, '192.0.2.99', status=2)
        self.assertIn('cannot reach 192.0.2.99', said)

        program = cloud.COMPUTE2.output('which', 'iperf3')
        cloud.COMPUTE2.run('mount', '--bind', '/dev/null', program)
        self.addCleanup(cloud.COMPUTE2.run, 'umount', program)
        said = self.bench(*run, 'compute2', status=2)
        self.assertIn('compute2 has no iperf3', said)
        self.assertFalse((self.folder / 'out').exists())
