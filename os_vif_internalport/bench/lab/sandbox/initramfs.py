# SPDX-License-Identifier: Apache-2.0
"""Lets a kernel whose virtiofs is a module reach the lab VM's root."""

import pathlib
import re
import shutil
import tempfile

from os_vif_internalport.bench.lab.sandbox import programs

_INIT = """#!{busybox} sh
set -e
for module in {modules}; do {busybox} insmod $module; done
{busybox} mount -t virtiofs -o ro host /root
exec {busybox} switch_root /root /bin/bash "$@"
"""


def build(kernel_root: pathlib.Path, release: str, path: pathlib.Path) -> None:
    programs.require('busybox', 'cpio')
    busybox = str(shutil.which('busybox'))
    needs = programs.run(
        *('modprobe', '--show-depends', '-d', kernel_root, '-S', release),
        *('--all', 'virtio_pci', 'virtio_console', 'virtiofs'),
    )
    modules = [*dict.fromkeys(re.findall(r'insmod (\S+)', needs))]
    libraries = re.findall(r'/\S+', programs.run('ldd', busybox))
    with tempfile.TemporaryDirectory() as name:
        tree = pathlib.Path(name)
        (tree / 'root').mkdir()
        for source in (busybox, *libraries, *modules):
            target = tree / source.lstrip('/')
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source, target)
        init = tree / 'init'
        init.write_text(
            _INIT.format(busybox=busybox, modules=' '.join(modules))
        )
        init.chmod(0o755)
        names = (str(each.relative_to(tree)) for each in tree.rglob('*'))
        programs.run(
            *('cpio', '--create', '--format=newc', '-O', path),
            stdin='\n'.join(sorted(names)),
            cwd=tree,
        )
