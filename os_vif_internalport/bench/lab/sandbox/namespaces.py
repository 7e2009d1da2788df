# SPDX-License-Identifier: Apache-2.0
"""The namespaces that keep the lab apart from its host."""

from collections.abc import Iterable
from collections.abc import Sequence
import os
import pathlib
import sys

from os_vif_internalport.bench.lab.sandbox import errors

DATAPATH_VARIABLE = 'INTERNALPORT_LAB_DATAPATH'

_SCRIPT = pathlib.Path(__file__).resolve().with_name('namespaces.sh')
_MARKER = pathlib.Path('/run/internalport-lab')
_COVERED = {pathlib.Path(path) for path in ('/tmp', '/run', '/dev/shm')}


def wrap(command: Sequence[str], keep: Iterable[pathlib.Path]) -> list[str]:
    """Return a command line that runs ``command`` in fresh namespaces.

    They have a /tmp and a /run of their own, in which ``keep``, the current
    directory, the interpreter and this package stay in view.
    """
    needed = {*keep, pathlib.Path.cwd(), _SCRIPT.parents[4]}
    needed.update(map(pathlib.Path, (sys.prefix, sys.base_prefix, *sys.path)))
    needed.update([path.resolve() for path in needed])
    hidden = [
        str(path)
        for path in sorted(needed)
        if path.is_dir() and _COVERED.intersection(path.parents)
    ]
    return [
        # Each link dies with its parent, so even SIGKILL leaves nothing.
        *('setpriv', '--pdeathsig', 'KILL'),
        *('unshare', '--kill-child', '--pid', '--mount-proc'),
        *('--net', '--mount', '--uts', '--ipc'),
        *('bash', str(_SCRIPT), *hidden, '--', *command),
    ]


def check_shareable(directory: pathlib.Path) -> None:
    if not directory.is_dir():
        raise errors.LabError(f'cannot share {directory}: not a directory')
    if directory in _COVERED or directory == directory.parent:
        raise errors.LabError(
            f'cannot share {directory}: the lab has its own; '
            'share a directory under it'
        )


def require_inside() -> None:
    """Refuse to go on where the host's own network would be changed."""
    if not (_MARKER.exists() and DATAPATH_VARIABLE in os.environ):
        raise errors.LabError(
            'this changes the network, so it runs only in the lab: '
            'python -m os_vif_internalport.bench.lab -- COMMAND'
        )


def datapath_type() -> str:
    """Return ``system`` or ``netdev``, as Open vSwitch names them."""
    require_inside()
    return os.environ[DATAPATH_VARIABLE]
