# SPDX-License-Identifier: Apache-2.0
"""The Debian package, built and installed on Debian 13."""

import functools
import os
import pathlib
import shutil
import subprocess
import sys

import fixtures
import testtools

from tests.install import test_install
from tests.packages import debian

NAME = 'python3-os-vif-internalport'
OBJECT = 'os_vif_internalport/bpf/firewall.o'
BUILD = 'os_vif_internalport/bpf/src/build'
OLDEST_KERNEL = os.environ.get('INTERNALPORT_OLDEST_KERNEL', '6.1')
IS_IN_USE = """
import sys
from os_vif_internalport.bpf import programs
assert programs.OBJECT.samefile(sys.argv[1]), programs.OBJECT
"""


class DebTest(testtools.TestCase):
    def setUp(self):
        super().setUp()
        self.builder = debian.builder('packaging/build deb')

    def install(self):
        root = debian.compute_host(self, self.builder)
        root.run(
            'apt-get update; '
            'apt-get install --yes --no-install-recommends ./old/*.deb',
            is_online=True,
        )
        return root

    def test_lintian_finds_no_error(self):
        self.builder.run('lintian --allow-root --fail-on error old/*.changes')

    def test_the_source_package_has_no_object(self):
        files = self.builder.run('tar -tf old/*.orig.tar.gz').split()
        self.assertTrue(any(name.endswith('/firewall.c') for name in files))
        self.assertEqual([], [name for name in files if name.endswith('.o')])

    def test_life_on_a_compute_host(self):
        debian.run_installed(self.install(), 'DebTest')

    def test_nova_loads_the_driver(self):
        root = self.install()
        (root.srv / 'load.py').write_text(test_install.LOAD_DRIVER)
        self.assertEqual(
            'LibvirtHybridOVSBridgeDriverViaInternalPort\n',
            root.run('runuser --user nova python3 load.py'),
        )

    def test_removal_without_a_switch_to_ask(self):
        remove = f'apt-get remove --yes {NAME}'
        root = self.install()
        self.assertRaises(AssertionError, root.run, remove)
        root.run(f'INTERNALPORT_FORCE_REMOVAL=1 {remove}')
        root.run(
            'dpkg --install old/*.deb; rm /usr/bin/nova-compute '
            f'/usr/bin/neutron-openvswitch-agent; {remove}; '
            '! ls /usr/lib/python3/dist-packages/os_vif_internalport'
        )

    def test_its_object_passes_the_bpf_suite(self):
        self.run_with_its_object('--datapath=userspace', 'tests/bpf')

    def test_its_object_filters_on_linux_6_1(self):
        self.run_with_its_object(
            '--clock=instruction',
            'tests/bpf_kernel',
            INTERNALPORT_LAB_KERNEL=OLDEST_KERNEL,
            INTERNALPORT_LAB_NO_BR_NETFILTER='1',
        )

    def run_with_its_object(self, lab, suite, **variables):
        # A build in the clone also records the object, as the suite demands.
        self.builder.run(f"""
            dpkg-deb --extract old/*.deb files
            rm -rf rebuilt
            git clone --quiet clone rebuilt
            rebuilt/{BUILD}
            cmp rebuilt/{OBJECT} files/usr/lib/python3/dist-packages/{OBJECT}
        """)
        clone = pathlib.Path(self.useFixture(fixtures.TempDir()).path, 'clone')
        shutil.copytree(self.builder.srv / 'rebuilt', clone, symlinks=True)
        run = functools.partial(
            subprocess.run,
            cwd=clone,
            env=os.environ | variables | {'PYTHONPATH': str(clone)},
            check=True,
        )
        run([sys.executable, '-Pc', IS_IN_USE, clone / OBJECT])
        run(
            [
                *(sys.executable, '-m', 'os_vif_internalport.bench.lab', lab),
                *('--', sys.executable, '-m', 'unittest', 'discover', '-v'),
                *('-s', suite, '-t', '.'),
            ]
        )
