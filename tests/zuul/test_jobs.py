# SPDX-License-Identifier: Apache-2.0
"""zuul.d, as a real Zuul reads it beside stand-ins for OpenDev's projects."""

import ast
import pathlib
import re
import shutil
import string
import subprocess
import tempfile
import unittest

import requests

from tests.zuul import server

CHECKOUT = pathlib.Path(__file__).parents[2]
STANDINS = pathlib.Path(__file__).with_name('standins')

# What a job has for stack.sh, and for the tests that do not measure.
DEPLOYING_S = 4500

OURS = 'os-vif-internalport-'
VOTING = {
    'build-openstack-releasenotes',
    'noop',
    'openstack-tox-docs',
    'openstack-tox-pep8',
    'openstack-tox-py311',
    'openstack-tox-py313',
    f'{OURS}functional',
    f'{OURS}functional-bpf',
    f'{OURS}mypy',
    f'{OURS}tempest',
    f'{OURS}tempest-indexed',
    f'{OURS}tempest-multinode',
    f'{OURS}tempest-speed',
}
PIPELINES = {
    'check': VOTING,
    'gate': VOTING,
    'periodic': {f'{OURS}compare', f'{OURS}tempest-master'},
}


def commit(project, branch):
    git = ['git', '-c', 'user.name=Test', '-c', 'user.email=test@example.org']
    for command in (
        ['init'],
        ['checkout', '--orphan', branch],
        ['add', '.'],
        ['commit', '--no-gpg-sign', '--no-verify', '--message', branch],
    ):
        subprocess.run(
            git + command, cwd=project, check=True, capture_output=True
        )


def make_projects(folder):
    config, upstream = folder / 'config', folder / 'upstream'
    config.mkdir()
    shutil.copy(STANDINS / 'config.yaml', config / 'zuul.yaml')
    commit(config, 'master')

    upstream.mkdir()
    jobs = (CHECKOUT / 'zuul.d/jobs.yaml').read_text()
    [release] = re.findall(r'&release (\S+)', jobs)
    template = string.Template((STANDINS / 'upstream.yaml').read_text())
    # The jobs of a project with only one branch would match any change.
    for branch in ('unmaintained/zed', release, 'master'):
        text = template.safe_substitute(branch=branch)
        (upstream / 'zuul.yaml').write_text(text)
        commit(upstream, branch)

    shutil.copytree(CHECKOUT / 'zuul.d', folder / 'ours/zuul.d')
    commit(folder / 'ours', 'main')


def speed_tests():
    package = 'internalport_tempest_plugin'
    return [
        f'{package}.tests.{path.stem}.{node.name}'
        for path in CHECKOUT.glob(f'tempest_plugin/{package}/tests/test_*.py')
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.FunctionDef)
        and node.name.startswith('test_')
        and '_as_fast' in ast.dump(node)
    ]


def playbooks(job, phases=('pre_playbooks', 'playbooks', 'post_playbooks')):
    return {
        playbook['path']
        for phase in phases
        for playbook in job.get(phase, ())
        if playbook['project'] == 'ours'
    }


class ZuulTest(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        projects = cls.enterClassContext(tempfile.TemporaryDirectory())
        make_projects(pathlib.Path(projects))
        cls.zuul = cls.enterClassContext(
            server.Zuul(STANDINS / 'tenants.yaml', projects)
        )

    def freeze(self, pipeline, what='freeze-jobs', tenant='today'):
        path = f'pipeline/{pipeline}/project/ours/branch/main/{what}'
        return self.zuul.get(tenant, path)

    def jobs(self, pipelines=('check', 'periodic')):
        """Return each job, with all that it inherits."""
        return {
            job['name']: self.freeze(pipeline, f'freeze-job/{job["name"]}')
            for pipeline in pipelines
            for job in self.freeze(pipeline)
        }

    def clouds(self, *pipelines):
        return {
            name: job
            for name, job in self.jobs(*pipelines).items()
            if 'devstack_branch' in job['vars']
        }

    def errors(self, tenant):
        return [e['error'] for e in self.zuul.get(tenant, 'config-errors')]

    def test_there_is_no_configuration_error(self):
        self.assertEqual([], self.errors('today'))

    def test_an_unknown_parent_would_be_one(self):
        self.assertIn('os-vif-ovs-iptables', str(self.errors('orphaned')))

    def test_each_pipeline_runs_exactly_its_jobs(self):
        for pipeline, expected in PIPELINES.items():
            with self.subTest(pipeline):
                found = {job['name'] for job in self.freeze(pipeline)}
                self.assertEqual(expected, found)

    def test_every_job_is_in_a_pipeline(self):
        names = {job['name'] for job in self.zuul.get('today', 'jobs')}
        unused = names - set().union(*PIPELINES.values())
        self.assertEqual(
            {f'{OURS}tempest-base'}, {n for n in unused if n.startswith(OURS)}
        )

    def test_nothing_merges_once_the_release_is_no_branch_upstream(self):
        # To Zuul that is no error. It only drops the jobs.
        self.assertEqual([], self.errors('later'))
        for pipeline in ('check', 'gate'):
            with self.subTest(pipeline), self.assertRaises(requests.HTTPError):
                self.freeze(pipeline, tenant='later')
        self.assertRegex(self.zuul.log('web'), f'noop depends on {OURS}')

    def test_no_voting_job_that_deploys_can_vanish_alone(self):
        for pipeline in ('check', 'gate'):
            [noop] = (j for j in self.freeze(pipeline) if j['name'] == 'noop')
            needed = {j['name'] for j in noop['dependencies'] if not j['soft']}
            self.assertEqual(set(self.clouds([pipeline])), needed)

    def test_each_job_deploys_its_firewall_on_every_node(self):
        chosen, found = '{{ internalport_firewall }}', {}
        for name, job in self.clouds().items():
            settings = job['vars']
            found[name.removeprefix(OURS)] = settings['internalport_firewall']
            # A group's dictionary hides the job's, and is not merged with it.
            for group in (None, *job['nodeset']['groups']):
                scope = job['group_vars'][group['name']] if group else settings
                localrc = scope['devstack_localrc']
                self.assertEqual(chosen, localrc['INTERNALPORT_FIREWALL'])
            # These are applied after the plugin's settings.
            files = settings['devstack_local_conf'].get('post-config', {})
            for sections in files.values():
                driver = sections['securitygroup']['firewall_driver']
                self.assertEqual(chosen, driver, name)
        self.assertEqual(
            {
                'compare': 'iptables_hybrid_indexed',
                'tempest': 'bpf_hybrid',
                'tempest-indexed': 'iptables_hybrid_indexed',
                'tempest-master': 'bpf_hybrid',
                'tempest-multinode': 'bpf_hybrid',
                'tempest-speed': 'iptables_hybrid_indexed',
            },
            found,
        )

    def test_no_job_has_ancestors_from_another_branch(self):
        for name, job in self.clouds().items():
            self.assertEqual(
                job['override_checkout'], job['vars']['devstack_branch'], name
            )

    def test_speed_tests_that_take_all_their_time_fit_in_the_job(self):
        counts = set()
        for name, job in self.clouds().items():
            if playbooks(job, ['playbooks']) == {'playbooks/tempest.yaml'}:
                regex = job['vars']['tempest_test_regex']
                count = sum(bool(re.search(regex, t)) for t in speed_tests())
                counts.add(count)
                self.assertLessEqual(
                    DEPLOYING_S + count * job['vars']['tempest_test_timeout'],
                    job['timeout'],
                    name,
                )
        self.assertEqual(len(speed_tests()), sum(counts))

    def test_every_playbook_exists_and_is_used(self):
        used = set().union(*map(playbooks, self.jobs().values()))
        self.assertEqual(
            set(CHECKOUT.glob('playbooks/*.yaml')),
            {CHECKOUT / path for path in used},
        )
