# SPDX-License-Identifier: Apache-2.0
"""The package works when it is installed outside the checkout."""

import json
import pathlib
import subprocess
import sys
import zipfile

import fixtures
import testtools

CHECKOUT = pathlib.Path(__file__).parents[2]
UV = (sys.executable, '-m', 'uv', '--quiet')

# What nova-compute does, in its order.
LOAD_DRIVER = """
import nova.cmd.compute
import os_vif
from nova.virt import driver, fake
os_vif.initialize()
loaded = driver.load_compute_driver(
    fake.FakeVirtAPI(), 'internalport.InternalPortDriver')
print(type(loaded.vif_driver).__name__)
"""


class InstallTest(testtools.TestCase):
    def setUp(self):
        super().setUp()
        self.home = pathlib.Path(self.useFixture(fixtures.TempDir()).path)
        self.run_there(*UV, 'venv', '--python', sys.executable, 'venv')

    def run_there(self, *argv):
        return subprocess.check_output(argv, cwd=self.home, text=True)

    def install(self, *packages):
        self.run_there(*UV, 'pip', 'install', '--python', 'venv', *packages)

    def build_wheel(self):
        self.run_there('git', 'clone', '--quiet', CHECKOUT, 'clone')
        self.run_there(*UV, 'build', '--out-dir', 'dist', 'clone')
        [wheel] = self.home.glob('dist/*.whl')
        return wheel

    def assertWorks(self, datapath):
        self.assertIn(
            'convert', self.run_there('venv/bin/internalport', '--help')
        )
        self.install('nova', 'libvirt-python')
        self.assertEqual(
            'LibvirtHybridOVSBridgeDriverViaInternalPort\n',
            self.run_there('venv/bin/python', '-c', LOAD_DRIVER),
        )
        self.run_there(
            *('venv/bin/internalport-bench', 'fabrics', '--output', 'out'),
            *('--cases', 'veth,internal', '--measures', 'ping'),
            *('--rounds', '2', '--clock', 'wall', '--datapath', datapath),
        )
        result = json.loads((self.home / 'out/result.json').read_text())
        self.assertEqual(datapath, result['host']['datapath'])

    def assertTempestLoadsWithoutNova(self):
        self.assertEqual([], list(self.home.glob('venv/lib/*/*/nova')))
        self.assertIn(
            'InternalPortTempestPlugin',
            self.run_there('venv/bin/tempest', 'list-plugins'),
        )
        self.assertIn(
            'OneNetworkTest.test_router_to_vm',
            self.run_there(
                *('venv/bin/python', '-m', 'testtools.run', '--list'),
                'tempest.test_discover.test_discover',
            ),
        )

    def test_from_a_wheel(self):
        wheel = self.build_wheel()
        with zipfile.ZipFile(wheel) as archive:
            # A file under nova/ would shadow an editable Nova.
            for name in archive.namelist():
                self.assertStartsWith(
                    name,
                    ('os_vif_internalport', 'internalport_tempest_plugin/'),
                )
        self.install(f'{wheel}[tempest]')
        self.assertTempestLoadsWithoutNova()
        self.install(f'{wheel}[bench]')
        self.assertWorks('kernel')

    def test_a_wheel_from_an_archive_lacks_no_file(self):
        self.run_there(
            *('git', '-C', CHECKOUT, 'archive', '--prefix=source/', 'HEAD'),
            f'--output={self.home}/source.tar',
        )
        self.run_there('tar', '-xf', 'source.tar')
        top = self.home / 'source'
        wanted = {
            str(path.relative_to(top))
            for path in top.glob('os_vif_internalport/**/*')
            if path.is_file()
        }
        self.assertIn('os_vif_internalport/bpf/firewall.o', wanted)
        self.useFixture(fixtures.EnvironmentVariable('PBR_VERSION', '1.0'))
        self.run_there(*UV, 'build', '--wheel', '--out-dir', '.', 'source')
        with zipfile.ZipFile(*self.home.glob('*.whl')) as archive:
            self.assertEqual(set(), wanted - {*archive.namelist()})

    def test_from_a_git_url(self):
        self.install(f'os-vif-internalport[bench] @ git+{CHECKOUT.as_uri()}')
        self.assertWorks('userspace')

    def assertStartsWith(self, text, start):
        self.assertTrue(text.startswith(start), text)
