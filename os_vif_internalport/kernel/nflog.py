# SPDX-License-Identifier: Apache-2.0
"""Claims on NFLOG groups, which ``locks`` uses for its own ends.

A network namespace has 65536 groups. One socket at a time can be bound to
each, binding takes CAP_NET_ADMIN, and the kernel frees the group with the
socket. No rule logs to ours, so nothing ever arrives.

The privsep daemon binds the socket, hands it to its caller and closes its own
copy. The claim then lasts exactly as long as the caller keeps it, whatever
becomes of the daemon. The socket gives the caller no other power: netfilter
checks the privilege of whoever sends on it.
"""

from __future__ import annotations

import errno
import functools
import pathlib
import secrets
import socket
import struct
import threading

from os_vif_internalport.kernel import netlink
from os_vif_internalport.kernel import privileged

#: Programs that do log, such as ulogd, use low numbers.
GROUPS = range(1 << 15, 1 << 16)

# These are from linux/netfilter/nfnetlink_log.h.
_CONFIGURE = 4 << 8 | 1
_COMMAND, _BIND = 1, b'\x01'

_DESCRIPTOR = struct.Struct('i')
# Above every process id, which is the address that a socket gets by default.
_ADDRESSES = range(1 << 22, 1 << 31)

_making_outbox = threading.Lock()


def claim(group: int) -> socket.socket | None:
    """Return a socket that holds the group, or None if another does."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as inbox:
        # Connected before it has a name, it takes nothing from anyone else.
        inbox.connect(_outbox_name())
        inbox.bind('')
        if not _send_claim(group, inbox.getsockname()):
            return None
        # A program that the caller runs must not inherit the claim.
        _, rights, _, _ = inbox.recvmsg(
            1, socket.CMSG_SPACE(_DESCRIPTOR.size), socket.MSG_CMSG_CLOEXEC
        )
    if not rights:
        raise OSError(errno.EMFILE, 'no file descriptor could be received')
    [descriptor] = _DESCRIPTOR.unpack(rights[0][2])
    return socket.socket(
        socket.AF_NETLINK, socket.SOCK_RAW, netlink.NETFILTER, descriptor
    )


@privileged.entrypoint
def claims() -> list[tuple[int, int]]:
    """Return each group that is held, and the address of its socket."""
    try:
        listed = pathlib.Path('/proc/net/netfilter/nfnetlink_log').read_text()
    except FileNotFoundError:
        # The first claim loads the module.
        return []
    rows = map(str.split, listed.splitlines())
    return [(int(group), int(address)) for group, address, *_ in rows]


def inode(group: int) -> int | None:
    """Return the number by which /proc shows the socket that holds a group."""
    wanted = [str(netlink.NETFILTER), str(dict(claims()).get(group))]
    listed = pathlib.Path('/proc/net/netlink').read_text()
    rows = map(str.split, listed.splitlines())
    return next((int(row[-1]) for row in rows if row[1:3] == wanted), None)


@privileged.entrypoint
def _outbox_name() -> bytes:
    name: bytes = _outbox().getsockname()
    return name


@privileged.entrypoint
def _send_claim(group: int, inbox_name: bytes) -> bool:
    if group not in GROUPS or inbox_name[:1] != b'\0':
        raise OSError(errno.EPERM, 'that group or that address is not ours')
    with netlink.connect(netlink.NETFILTER) as kernel:
        if not _bind(kernel, group):
            return False
        descriptor = _DESCRIPTOR.pack(kernel.fileno())
        rights = (socket.SOL_SOCKET, socket.SCM_RIGHTS, descriptor)
        _outbox().sendmsg([b'.'], [rights], socket.MSG_DONTWAIT, inbox_name)
    return True


def _bind(kernel: socket.socket, group: int) -> bool:
    # Just after a socket has given up its address, the kernel frees the groups
    # of that address. With the default one, those might be ours by then.
    kernel.bind((secrets.choice(_ADDRESSES), 0))
    # A lack of privilege is EPERM too, so we meet that first.
    netlink.exchange(kernel, [netlink.Request(netlink.NOOP, netlink.ACK, b'')])
    body = struct.pack('!2xH', group) + netlink.attribute(_COMMAND, _BIND)
    try:
        netlink.exchange(
            kernel, [netlink.Request(_CONFIGURE, netlink.ACK, body)]
        )
    except OSError as error:
        if error.errno == errno.EPERM:
            return False
        if error.errno == errno.EINVAL:
            raise OSError(
                errno.ENOSYS, 'this kernel lacks the module nfnetlink_log'
            ) from None
        raise
    return True


def _outbox() -> socket.socket:
    with _making_outbox:
        return _one_outbox()


@functools.cache
def _one_outbox() -> socket.socket:
    outbox = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    outbox.shutdown(socket.SHUT_RD)
    outbox.bind('')
    return outbox
