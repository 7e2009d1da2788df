# SPDX-License-Identifier: Apache-2.0
"""The override, rendered by Kolla itself. No image is built."""

import pathlib
import re
import shlex
import subprocess

import fixtures
import testtools

from tests.install import test_install
from tests.packages import debian

SOURCE = 'git+https://git.example.org/os-vif-internalport@v1'
OVERRIDE = debian.PACKAGING / 'kolla/template-overrides.j2'
LIBBPF = {
    'debian': '?name(^libbpf[01]$)',
    'rocky': 'libbpf',
    'ubuntu': '?name(^libbpf[01]$)',
}


class Rendering:
    def setUp(self):
        super().setUp()
        self.home = pathlib.Path(self.useFixture(fixtures.TempDir()).path)
        for arguments in (
            ('venv', '.venv'),
            ('pip', 'install', '--python', '.venv', *self.kolla),
        ):
            subprocess.check_call(
                [*test_install.UV, *arguments], cwd=self.home
            )

    def render(self, base, *options, **variables):
        """Return each image's RUN lines."""
        folder = self.useFixture(fixtures.TempDir()).path
        done = subprocess.run(
            [
                *(self.home / '.venv/bin/kolla-build', '--template-only'),
                *('--base', base, '--work-dir', folder, *options),
            ],
            env=variables,
            capture_output=True,
            text=True,
        )
        if done.returncode:
            raise RuntimeError(done.stderr)
        return {
            path.parent.name: re.findall(
                '^RUN .*', path.read_text().replace('\\\n', ''), re.M
            )
            for path in pathlib.Path(folder).rglob('Dockerfile')
        }

    def test_it_adds_the_package_and_its_needs_and_nothing_else(self):
        install = {f'os-vif-internalport @ {SOURCE}'}
        for base, libbpf in LIBBPF.items():
            stock = self.render(base)
            ours = self.render(
                base,
                f'--template-override={OVERRIDE}',
                INTERNALPORT_SOURCE=SOURCE,
            )
            added = {
                image: words(lines) - words(stock[image])
                for image, lines in ours.items()
                if lines != stock[image]
            }
            self.assertEqual(
                {'neutron-base', 'neutron-openvswitch-agent', 'nova-compute'},
                added.keys(),
            )
            self.assertEqual({libbpf}, added['neutron-base'])
            self.assertEqual(
                {'ipset', 'iptables', *install}, added['nova-compute']
            )
            self.assertLessEqual(
                {'pip', '/requirements/upper-constraints.txt', *install},
                added['neutron-openvswitch-agent'],
            )

    def test_it_stops_without_a_source(self):
        error = self.assertRaises(
            RuntimeError,
            self.render,
            'rocky',
            f'--template-override={OVERRIDE}',
        )
        self.assertIn('INTERNALPORT_SOURCE', str(error))


def words(lines):
    return {word for line in lines for word in shlex.split(line)}


class Kolla2024Test(Rendering, testtools.TestCase):
    kolla = ('kolla>=18,<19', 'docker', 'setuptools')


class NewestKollaTest(Rendering, testtools.TestCase):
    kolla = ('kolla', 'docker')
