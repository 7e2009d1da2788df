# SPDX-License-Identifier: Apache-2.0
"""The lab VM's kernel: a Debian package, unpacked and never installed."""

import dataclasses
import os
import pathlib
import re
import sys
import tempfile

from os_vif_internalport.bench.lab.sandbox import errors
from os_vif_internalport.bench.lab.sandbox import programs

PACKAGE_VARIABLE = 'INTERNALPORT_LAB_KERNEL'

# Debian's cloud kernels have virtiofs built in, so they need no initramfs.
_PACKAGES = r'^linux-image-6\.12\..*-cloud-amd64-unsigned$'


@dataclasses.dataclass(frozen=True)
class Kernel:
    root: pathlib.Path

    @property
    def image(self) -> pathlib.Path:
        return next(self.root.glob('boot/vmlinuz-*'))


def fetch() -> Kernel:
    """Return the kernel from the cache, filling that on first use."""
    cache = _cache()
    given = os.environ.get(PACKAGE_VARIABLE)
    root = cache / (pathlib.Path(given).stem if given else 'kernel-6.12')
    if root.is_dir():
        return Kernel(root)

    programs.require('dpkg-deb', 'depmod')
    cache.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache) as name:
        scratch = pathlib.Path(name)
        package = pathlib.Path(given) if given else _download(scratch)
        _unpack(package, scratch / 'root')
        try:
            (scratch / 'root').rename(root)
        except OSError:
            # Another lab may have filled the cache meanwhile.
            if not root.is_dir():
                raise
    return Kernel(root)


def _cache() -> pathlib.Path:
    base = os.environ.get('XDG_CACHE_HOME') or pathlib.Path.home() / '.cache'
    return pathlib.Path(base, 'os-vif-internalport').resolve()


def _download(directory: pathlib.Path) -> pathlib.Path:
    programs.require('apt-cache', 'apt-get')
    found = programs.run('apt-cache', 'search', '--names-only', _PACKAGES)
    names = [line.split()[0] for line in found.splitlines()]
    if not names:
        raise errors.LabError(
            'apt knows no linux-image-6.12.*-cloud-amd64-unsigned for the '
            'lab VM; on Debian run "apt-get update", and elsewhere set '
            f'{PACKAGE_VARIABLE} to the path of that package'
        )
    newest = max(names, key=lambda n: [*map(int, re.findall(r'\d+', n))])
    print(f'Downloading {newest} for the lab VM', file=sys.stderr)
    programs.run('apt-get', 'download', newest, cwd=directory)
    return next(directory.glob('*.deb'))


def _unpack(package: pathlib.Path, root: pathlib.Path) -> None:
    programs.run('dpkg-deb', '--extract', package, root)
    config = next(root.glob('boot/config-*'), None)
    if config is None or 'CONFIG_VIRTIO_FS=y' not in config.read_text():
        raise errors.LabError(
            f'{package.name} holds no kernel with virtiofs built in'
        )
    # Debian 13 moved the modules under /usr; kmod may look in either place.
    if not (root / 'lib').exists():
        (root / 'lib').symlink_to('usr/lib')
    programs.run('depmod', '-b', root, config.name.removeprefix('config-'))
