# SPDX-License-Identifier: Apache-2.0
"""Debian 13 in a chroot: one to build the packages, and a compute host."""

import atexit
import functools
import hashlib
import os
import pathlib
import re
import shutil
import subprocess
import tempfile

import fixtures

CHECKOUT = pathlib.Path(__file__).parents[2]
PACKAGING = CHECKOUT / 'packaging'


def _build_depends():
    control = (PACKAGING / 'debian/control').read_text()
    field = re.search(r'^Build-Depends:\n((?: .*\n)+)', control, re.M)[1]
    return re.findall(r'^ ([^ ,]+)', field.replace('-compat', ''), re.M)


BUILDER = (
    *_build_depends(),
    *('build-essential', 'git', 'lintian', 'rpm', 'selinux-policy-dev'),
)
COMPUTE_HOST = (
    *('neutron-openvswitch-agent', 'nova-compute', 'nova-compute-qemu'),
    *('openvswitch-switch', 'python3-libvirt'),
    # For the tests themselves.
    *('nftables', 'python3-fixtures', 'python3-testtools', 'rpm', 'systemd'),
)

# The mounts end with the namespace, and the changes stay in "upper".
_ENTER = """
mount -t overlay -o "lowerdir=$0,upperdir=upper,workdir=work" overlay root
mount -t proc proc root/proc
mount --rbind /dev root/dev
exec chroot root env --chdir=/srv "$@"
"""
_ENVIRONMENT = {
    'PATH': '/usr/sbin:/usr/bin:/sbin:/bin',
    'LANG': 'C.UTF-8',
    'DEBIAN_FRONTEND': 'noninteractive',
}


class Root(fixtures.Fixture):
    """A system with these packages. Its changes are thrown away."""

    def __init__(self, packages):
        self._packages = packages

    def _setUp(self):
        self._lower = _bootstrap(self._packages)
        folder = self.useFixture(fixtures.TempDir(self._lower.parent))
        self._folder = pathlib.Path(folder.path)
        #: Commands start there.
        self.srv = self._folder / 'upper/srv'
        for each in (self.srv, self._folder / 'work', self._folder / 'root'):
            each.mkdir(parents=True)

    def run(self, script, is_online=False):
        done = subprocess.run(
            [
                *('unshare', '--mount', '--pid', '--uts', '--kill-child'),
                *([] if is_online else ['--net']),
                *('sh', '-ec', _ENTER, self._lower),
                *('bash', '-eo', 'pipefail', '-c', script),
            ],
            cwd=self._folder,
            env=_ENVIRONMENT,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        if done.returncode:
            raise AssertionError(f'{script}\n{done.stdout}{done.stderr}')
        return done.stdout


@functools.cache
def builder(command):
    """Return where it has built the last commit into old/, and one more."""
    root = Root(BUILDER)
    root.setUp()
    atexit.register(root.cleanUp)
    clone = ('git', 'clone', '--quiet', '--no-hardlinks', CHECKOUT)
    subprocess.run([*clone, root.srv / 'clone'], check=True)
    root.run(f"""
        cd clone
        {command}
        mv dist ../old
        git -c user.name=Test -c user.email=test@example.org \\
            commit --allow-empty --message Next
        {command}
        mv dist ../new
    """)
    return root


def compute_host(test, built):
    """Return a fresh one, with the packages' files and these tests."""
    root = test.useFixture(Root(COMPUTE_HOST))
    for folder in (built.srv / 'old', built.srv / 'new', CHECKOUT / 'tests'):
        shutil.copytree(folder, root.srv / folder.name)
    return root


def run_installed(root, case):
    """Run a class of installed.py there, in the installed package's lab."""
    root.run(
        'python3 -m os_vif_internalport.bench.lab --datapath userspace -- '
        f'python3 -m unittest -v tests.packages.installed.{case}'
    )


def _bootstrap(packages):
    cache = os.environ.get('XDG_CACHE_HOME') or pathlib.Path.home() / '.cache'
    cache = pathlib.Path(cache, 'os-vif-internalport')
    cache.mkdir(parents=True, exist_ok=True)
    listed = ','.join(sorted(packages))
    root = cache / f'trixie-{hashlib.sha256(listed.encode()).hexdigest()[:8]}'
    if not root.exists():
        with tempfile.TemporaryDirectory(dir=cache) as folder:
            subprocess.run(
                [
                    *('unshare', '--mount', 'mmdebstrap', '--variant=apt'),
                    *('--dpkgopt=force-unsafe-io', f'--include={listed}'),
                    *('trixie', f'{folder}/root'),
                ],
                check=True,
            )
            pathlib.Path(folder, 'root').rename(root)
    return root
