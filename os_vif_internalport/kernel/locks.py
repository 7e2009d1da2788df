# SPDX-License-Identifier: Apache-2.0
"""A lock for each port, shared by all threads and processes of the host.

The lock is a claim on an NFLOG group. That belongs to the network namespace,
just as the port's devices do, so containers on the host's network share it
with no common folder or setting. Only who may change those devices can take
it. The kernel frees it when its holder dies, and it leaves no file behind.

Ports' names are hashed to the groups, so about one pair in 32,000 shares a
lock. Nobody may therefore wait for a port's lock while holding another's.
"""

from __future__ import annotations

from collections.abc import Container
from collections.abc import Iterator
import contextlib
import dataclasses
import zlib

from oslo_privsep import daemon

from os_vif_internalport import exception
from os_vif_internalport import waiting
from os_vif_internalport.kernel import nflog

#: One for each process that runs our Nova driver.
DRIVERS = tuple(f'driver/{number}' for number in range(8))

# Each of these has a group to itself. Processes of different releases must
# agree on every group, so only append here, and leave the hash as it is.
_HOST_WIDE = ('guard', 'probe', *DRIVERS)
_OF_HOST, _OF_PORTS = nflog.GROUPS[:64], nflog.GROUPS[64:]

_POLL_S = 0.02
_PROBE_WAIT_S = 10


@dataclasses.dataclass(frozen=True)
class _Held:
    groups: frozenset[int]

    def __contains__(self, name: object) -> bool:
        return _group(str(name)) in self.groups


@contextlib.contextmanager
def hold(name: str, timeout_s: float) -> Iterator[None]:
    with contextlib.ExitStack() as holding:

        def take() -> bool:
            claim = nflog.claim(_group(name))
            return claim is not None and bool(holding.enter_context(claim))

        with _as_host_error('take a lock'):
            if not waiting.until(take, timeout_s, _POLL_S):
                raise _busy(name, timeout_s)
        yield


def held() -> Container[str]:
    """Return the names whose lock any process holds now."""
    with _as_host_error('list the locks'):
        return _Held(frozenset(group for group, _ in nflog.claims()))


def probe() -> None:
    """Raise unless this host can have locks. No port's is touched."""
    with hold('probe', _PROBE_WAIT_S):
        pass


def _group(name: str) -> int:
    if name in _HOST_WIDE:
        return _OF_HOST[_HOST_WIDE.index(name)]
    return _OF_PORTS[zlib.crc32(name.encode()) % len(_OF_PORTS)]


def _busy(name: str, timeout_s: float) -> exception.Busy:
    text = f'its lock was not released within {timeout_s:g} s'
    # Who only tries the lock has no use for this.
    if timeout_s and (inode := nflog.inode(_group(name))):
        find = f"find /proc/*/fd -lname 'socket:?{inode}?'"
        text += f' ("{find}" shows who holds it)'
    return exception.Busy(text)


@contextlib.contextmanager
def _as_host_error(what: str) -> Iterator[None]:
    try:
        yield
    except (OSError, daemon.FailedToDropPrivileges) as error:
        cause = getattr(error, 'strerror', None) or error
        raise exception.HostError(f'could not {what}: {cause}') from error
