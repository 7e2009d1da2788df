# SPDX-License-Identifier: Apache-2.0
"""zuul.d, as far as it can be checked without a Zuul."""

import pathlib
import types
import unittest

from zuul import configloader
from zuul import model
from zuul.lib import ansible

CHECKOUT = pathlib.Path(__file__).parents[2]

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
        self.assertEqual(self.names, run - UPSTREAM.keys())

    def test_every_playbook_exists_and_is_used(self):
        used = {
            CHECKOUT / job[phase]
            for job in self.jobs
            for phase in ('pre-run', 'run', 'post-run')
            if phase in job
        }
        self.assertEqual(set(CHECKOUT.glob('playbooks/*.yaml')), used)
