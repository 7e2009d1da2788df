# SPDX-License-Identifier: Apache-2.0
"""zuul.d, as far as it can be checked without a Zuul."""

import ast
import pathlib
import re
import types
import unittest

from zuul import configloader
from zuul import model
from zuul.lib import ansible

CHECKOUT = pathlib.Path(__file__).parents[2]

# What a job has for stack.sh, and for the tests that do not measure.
DEPLOYING_S = 4500

# Each was looked up in the project that defines it.
UPSTREAM = {
    'build-openstack-releasenotes': 'openstack-zuul-jobs',
    'openstack-tox': 'openstack-zuul-jobs',
    'openstack-tox-docs': 'openstack-zuul-jobs',
    'openstack-tox-functional-with-sudo': 'openstack-zuul-jobs',
    'openstack-tox-pep8': 'openstack-zuul-jobs',
    'openstack-tox-py311': 'openstack-zuul-jobs',
    'openstack-tox-py313': 'openstack-zuul-jobs',
    'os-vif-ovs-iptables': 'os-vif',
    'tempest-multinode-full-base': 'tempest',
}


def parse(text):
    """Return the stanzas of each kind, once Zuul has accepted them."""
    source = model.SourceContext('example.org/us', 'us', 'git', 'main', 'file')
    no_servers = types.SimpleNamespace(connections={})
    context = configloader.ParseContext(
        no_servers, model.SystemAttributes(), None, ansible.AnsibleManager()
    )
    parsers = {'job': context.job_parser, 'project': context.project_parser}
    found = {kind: [] for kind in parsers}
    for stanza in configloader.safe_load_yaml(text, source):
        [(kind, body)] = stanza.items()
        parsers[kind].fromYaml(body)
        found[kind].append(body)
    if context.error_list:
        raise ValueError([error.error for error in context.error_list])
    return found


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


class ZuulTest(unittest.TestCase):
    def setUp(self):
        folder = CHECKOUT / 'zuul.d'
        self.jobs = parse((folder / 'jobs.yaml').read_text())['job']
        [self.project] = parse((folder / 'project.yaml').read_text())[
            'project'
        ]
        self.names = {job['name'] for job in self.jobs}

    def test_the_parser_refuses_a_misspelt_key(self):
        with self.assertRaisesRegex(Exception, 'timeuot'):
            parse('- job: {name: job, timeuot: 1}')

    def test_every_parent_is_known(self):
        parents = {job['parent'] for job in self.jobs}
        self.assertEqual(set(), parents - self.names - UPSTREAM.keys())

    def test_the_pipelines_run_every_job_and_no_unknown_one(self):
        run = {
            name
            for pipeline in ('check', 'gate', 'periodic')
            for name in self.project[pipeline]['jobs']
        }
        abstract = {job['name'] for job in self.jobs if job.get('abstract')}
        self.assertEqual(self.names - abstract, run - UPSTREAM.keys())

    def lineage(self, job):
        """Return it and those of its ancestors that are ours, eldest first."""
        parents = [each for each in self.jobs if each['name'] == job['parent']]
        return [*(self.lineage(*parents) if parents else ()), job]

    def test_no_job_has_ancestors_from_another_branch(self):
        for job in self.jobs:
            branches = {e.get('override-checkout') for e in self.lineage(job)}
            self.assertLessEqual(len(branches - {None}), 1, job['name'])

    def test_speed_tests_that_take_all_their_time_fit_in_the_job(self):
        counts = set()
        for job in self.jobs:
            settings = {}
            for each in self.lineage(job):
                settings |= {**each, **each.get('vars', {})}
            if settings.get('run') == 'playbooks/tempest.yaml':
                regex = settings['tempest_test_regex']
                count = sum(bool(re.search(regex, t)) for t in speed_tests())
                counts.add(count)
                self.assertLessEqual(
                    DEPLOYING_S + count * settings['tempest_test_timeout'],
                    settings['timeout'],
                    job['name'],
                )
        self.assertEqual(len(speed_tests()), sum(counts))

    def test_every_playbook_exists_and_is_used(self):
        used = {
            CHECKOUT / job[phase]
            for job in self.jobs
            for phase in ('pre-run', 'run', 'post-run')
            if phase in job
        }
        self.assertEqual(set(CHECKOUT.glob('playbooks/*.yaml')), used)
