# SPDX-License-Identifier: Apache-2.0
"""A hybrid port's devices, and the tc filters that hold the programs.

They are cls_bpf filters, as tcx would run before a tap's policing. libbpf
cannot give one a class id, so the requests are written here.
"""

from __future__ import annotations

from collections.abc import Iterator
import concurrent.futures
import contextlib
import ctypes
import errno
import fcntl
import os
import socket
import struct
from typing import NamedTuple

from os_vif_internalport import netlink
from os_vif_internalport.bpf import libbpf

PREFIXES = ('qvb', 'qbr', 'tap')
HANDLE = 1
NAME = b'internalport\0'

_GET_LINK, _SET_LINK, _ADD_QDISC, _DELETE_QDISC = 18, 19, 36, 37
_ADD_FILTER, _DELETE_FILTER = 44, 45
_REPLACE, _EXCLUSIVE = 0x100, 0x200
_KIND, _OPTIONS, _GROUP = 1, 2, 27
_CLASS_ID, _FD, _NAME, _FLAGS = 3, 6, 7, 8
_DIRECT_ACTION = 1
_QDISC, _QDISC_PARENT = 0xFFFF0000, 0xFFFFFFF1
_INGRESS, _EGRESS = 0xFFFFFFF2, 0xFFFFFFF3
_NEW_NETWORK = 0x40000000
_GET_MTU = 0x8921
_U32 = struct.Struct('=I')


class Hook(NamedTuple):
    program: str
    parent: int
    priority: int


QVB = (Hook('qvb_ingress', _INGRESS, 1), Hook('qvb_egress', _EGRESS, 1))
QBR = (Hook('qbr_either', _INGRESS, 1), Hook('qbr_either', _EGRESS, 1))
# Last, after the policing that libvirt sets for a flavor's quota.
TAP = (Hook('tap_ingress', _INGRESS, 0xFFF0),)


class Devices(NamedTuple):
    """Their indexes, or 0."""

    qvb: int
    qbr: int
    tap: int


def stems() -> set[str]:
    """Return what follows the prefix, in hybrid ports' device names."""
    names = (name for _, name in socket.if_nameindex())
    return {name[3:] for name in names if name[:3] in ('qvb', 'qbr')}


def devices(stem: str) -> Devices:
    def index(name: str) -> int:
        try:
            return socket.if_nametoindex(name)
        except OSError:
            return 0

    return Devices(*(index(prefix + stem) for prefix in PREFIXES))


def mtu(name: str) -> int:
    request = struct.pack('16s24x', os.fsencode(name))
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as any_socket:
        answer = fcntl.ioctl(any_socket, _GET_MTU, request)
    return int(_U32.unpack_from(answer, 16)[0])


def attached(index: int, hook: Hook) -> int | None:
    """Return the id of the program on that hook."""
    return libbpf.attached(index, hook.parent, hook.priority, HANDLE)


def any_program() -> libbpf.Program | None:
    """Return one that an earlier agent has attached."""
    for stem in stems():
        for index, (hook, *_) in zip(devices(stem), (QVB, QBR, TAP)):
            if index and (found := attached(index, hook)):
                return libbpf.Program.by_id(found)
    return None


def require_support(program: libbpf.Program) -> None:
    """Try a filter, in a network namespace that ends with its thread."""

    def attach_to_loopback() -> None:
        if ctypes.CDLL(None, use_errno=True).unshare(_NEW_NETWORK):
            raise OSError(ctypes.get_errno(), 'no namespace can be made')
        add_both_hooks(1)
        attach(1, TAP[0], program, 0)

    with concurrent.futures.ThreadPoolExecutor(1) as thread:
        try:
            thread.submit(attach_to_loopback).result()
        except OSError as error:
            reason = f'sch_ingress and cls_bpf are needed: {error.strerror}'
            raise OSError(error.errno, reason) from None


def add_both_hooks(index: int) -> None:
    # The qdisc "ingress" would take a filter for egress as one for ingress.
    with unless(errno.ENOENT, errno.EINVAL):
        _qdisc(_DELETE_QDISC, 0, index, b'ingress\0')
    with unless(errno.EEXIST):
        _qdisc(_ADD_QDISC, netlink.CREATE | _EXCLUSIVE, index, b'clsact\0')


def add_ingress_hook(index: int) -> None:
    """For a tap: libvirt can replace this qdisc, but would fail on clsact."""
    with unless(errno.EEXIST):
        _qdisc(_ADD_QDISC, netlink.CREATE | _EXCLUSIVE, index, b'ingress\0')


def attach(index: int, hook: Hook, program: libbpf.Program, slot: int) -> None:
    """Any program that is there gives way between two packets."""
    options = (
        netlink.attribute(_FD, _U32.pack(program.fd))
        + netlink.attribute(_NAME, NAME)
        + netlink.attribute(_FLAGS, _U32.pack(_DIRECT_ACTION))
        + netlink.attribute(_CLASS_ID, _U32.pack(_QDISC | slot))
    )
    body = naming(index, hook, HANDLE) + netlink.attribute(_OPTIONS, options)
    _request(_ADD_FILTER, netlink.CREATE | _REPLACE, body)


def detach(index: int, hooks: tuple[Hook, ...]) -> None:
    for hook in hooks:
        if attached(index, hook):
            _request(_DELETE_FILTER, 0, naming(index, hook, 0))


def remove_both_hooks(index: int) -> None:
    """Open vSwitch cannot police a port that has them."""
    with unless(errno.ENOENT, errno.EINVAL):
        _qdisc(_DELETE_QDISC, 0, index, b'clsact\0')


def set_group(index: int, group: int) -> None:
    link = struct.pack('=4xi8x', index)
    _request(_SET_LINK, 0, link + netlink.attribute(_GROUP, _U32.pack(group)))


def group(index: int) -> int:
    link = struct.pack('=4xi8x', index)
    [found] = _request(_GET_LINK, 0, link)
    return int(*_U32.unpack(netlink.attributes(found, len(link))[_GROUP]))


def _qdisc(kind: int, flags: int, index: int, name: bytes) -> None:
    qdisc = struct.pack('=4xiII4x', index, _QDISC, _QDISC_PARENT)
    _request(kind, flags, qdisc + netlink.attribute(_KIND, name))


def naming(index: int, hook: Hook, handle: int) -> bytes:
    """Return the start of a request about that filter."""
    info = hook.priority << 16 | socket.htons(3)  # For every protocol.
    head = struct.pack('=4xiIII', index, handle, hook.parent, info)
    return head + netlink.attribute(_KIND, b'bpf\0')


def _request(kind: int, flags: int, body: bytes) -> list[bytes]:
    request = netlink.Request(kind, flags | netlink.ACK, body)
    return netlink.ask(netlink.ROUTE, request)


@contextlib.contextmanager
def unless(*codes: int) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in codes:
            raise
