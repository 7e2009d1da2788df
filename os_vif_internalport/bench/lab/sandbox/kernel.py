# SPDX-License-Identifier: Apache-2.0
"""The lab VM's kernel: a Debian package, unpacked and never installed."""

import dataclasses
import os
import pathlib
import re
import sys
import tempfile

from os_vif_internalport.bench.lab.sandbox import errors
from os_vif_internalport.bench.lab.sandbox import initramfs
from os_vif_internalport.bench.lab.sandbox import programs

PACKAGE_VARIABLE = 'INTERNALPORT_LAB_KERNEL'

#: Beside the image, if that needs one.
INITRAMFS = 'initramfs'

_SERIES = re.compile(r'\d+\.\d+(-generic)?')


@dataclasses.dataclass(frozen=True)
class Kernel:
    root: pathlib.Path

    @property
    def image(self) -> pathlib.Path:
        return next(self.root.glob('boot/vmlinuz-*'))


def fetch() -> Kernel:
    """Return the kernel from the cache, filling that on first use."""
    cache = _cache()
    given = os.environ.get(PACKAGE_VARIABLE) or '6.12'
    is_series = _SERIES.fullmatch(given)
    name = f'kernel-{given}' if is_series else pathlib.Path(given).stem
    root = cache / name
    if root.is_dir():
        return Kernel(root)

    programs.require('dpkg-deb', 'depmod')
    cache.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache) as name:
        scratch = pathlib.Path(name)
        package = (
            _download(given, scratch) if is_series else pathlib.Path(given)
        )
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


def _download(series: str, directory: pathlib.Path) -> pathlib.Path:
    programs.require('apt-cache', 'apt-get')
    series, _, is_generic = series.partition('-')
    # The generic one has the drivers of real cards.
    flavour = '[0-9]' if is_generic else '-cloud'
    pattern = rf'^linux-image-{re.escape(series)}\..*{flavour}-amd64-unsigned$'
    found = programs.run('apt-cache', 'search', '--names-only', pattern)
    names = [line.split()[0] for line in found.splitlines()]
    if not names:
        raise errors.LabError(
            f'apt knows no linux-image-{series}.*{flavour}-amd64-unsigned for '
            'the lab VM; on Debian run "apt-get update", and elsewhere set '
            f'{PACKAGE_VARIABLE} to the path of that package'
        )
    newest = max(names, key=lambda n: [*map(int, re.findall(r'\d+', n))])
    print(f'Downloading {newest} for the lab VM', file=sys.stderr)
    programs.run('apt-get', 'download', newest, cwd=directory)
    return next(directory.glob('*.deb'))


def _unpack(package: pathlib.Path, root: pathlib.Path) -> None:
    programs.run('dpkg-deb', '--extract', package, root)
    config = next(root.glob('boot/config-*'), None)
    if config is None or 'CONFIG_VIRTIO_FS=' not in config.read_text():
        raise errors.LabError(f'{package.name} holds no kernel with virtiofs')
    # Debian 13 moved the modules under /usr; kmod may look in either place.
    if not (root / 'lib').exists():
        (root / 'lib').symlink_to('usr/lib')
    release = config.name.removeprefix('config-')
    programs.run('depmod', '-b', root, release)
    if 'CONFIG_VIRTIO_FS=m' in config.read_text():
        initramfs.build(root, release, config.with_name(INITRAMFS))
