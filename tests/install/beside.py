# SPDX-License-Identifier: Apache-2.0
"""Install the checkout with a bare pip, and fail if that moves any package."""

import pathlib
import shutil
import subprocess
import sys
import tempfile

CHECKOUT = pathlib.Path(__file__).parents[2]
OURS = 'os-vif-internalport'


def pip(*arguments, cwd):
    return subprocess.check_output(
        [sys.executable, '-m', 'pip', *arguments], cwd=cwd, text=True
    )


def main(folder):
    def installed():
        return {*pip('list', '--format=freeze', cwd=folder).split()}

    pip('uninstall', '--quiet', '--yes', OURS, cwd=folder)
    # A copy, as a build writes to its tree, and other suites run meanwhile.
    litter = ('.tox', '.venv', '.*_cache', '*.egg-info', 'build', '.stestr')
    shutil.copytree(
        CHECKOUT, f'{folder}/copy', ignore=shutil.ignore_patterns(*litter)
    )
    before = installed()
    pip('install', '--quiet', './copy', cwd=folder)
    after = installed()
    hosts = sorted(p for p in before if p.startswith(('nova=', 'neutron=')))
    print(f'Beside {hosts} on {sys.version.split()[0]}: {after - before}')
    return f'pip has moved {before - after}' if before - after else 0


if __name__ == '__main__':
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main(scratch))
