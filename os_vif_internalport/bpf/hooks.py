# SPDX-License-Identifier: Apache-2.0
"""A hybrid port's devices, and the tc filters that hold the programs.

They are cls_bpf filters, as tcx would run before a tap's policing. libbpf
cannot give one a class id, and Nova may lack it, so the requests are here.
"""

from __future__ import annotations

from collections.abc import Iterable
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

from os_vif_internalport.bpf import libbpf
from os_vif_internalport.bpf import notices
from os_vif_internalport.kernel import netlink

PREFIXES = ('qvb', 'qbr', 'tap')

_HANDLE = 1
_GET_LINK, _SET_LINK, _ADD_QDISC, _DELETE_QDISC = 18, 19, 36, 37
_GET_QDISC, _ADD_FILTER, _DELETE_FILTER, _GET_FILTER = 38, 44, 45, 46
_KIND, _OPTIONS, _DEVICE_NAME, _CHAIN, _GROUP = 1, 2, 3, 11, 27
_CLASS_ID, _FD, _NAME, _FLAGS, _PROGRAM_ID = 3, 6, 7, 8, 11
_DIRECT_ACTION = 1
_QDISC, _QDISC_PARENT = 0xFFFF0000, 0xFFFFFFF1
_INGRESS, _EGRESS = 0xFFFFFFF2, 0xFFFFFFF3
_NEW_NETWORK = 0x40000000
_GET_MTU = 0x8921
_U32 = struct.Struct('=I')
# The device, the handle, the parent, and the priority with the protocol.
_TC = struct.Struct('=4xiIII')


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


class Filter(NamedTuple):
    priority: int
    kind: str
    #: 0 for another program's.
    program_id: int = 0
    notices: frozenset[notices.Notice] = frozenset()


def short_ids() -> set[str]:
    """Return what follows the prefix, in hybrid ports' device names."""
    names = (name for _, name in socket.if_nameindex())
    return {name[3:] for name in names if name[:3] in ('qvb', 'qbr')}


def devices(short_id: str) -> Devices:
    def index(name: str) -> int:
        # Asked by ioctl, the kernel would run modprobe for a missing one.
        request = bytes(16) + netlink.attribute(_DEVICE_NAME, name)
        with unless(errno.ENODEV):
            [found] = _request(_GET_LINK, 0, request)
            return int(_U32.unpack_from(found, 4)[0])
        return 0

    return Devices(*(index(prefix + short_id) for prefix in PREFIXES))


def mtu(name: str) -> int:
    request = struct.pack('16s24x', os.fsencode(name))
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as any_socket:
        answer = fcntl.ioctl(any_socket, _GET_MTU, request)
    return int(_U32.unpack_from(answer, 16)[0])


def filters(index: int, hook: Hook) -> list[Filter]:
    """Return all that are on that side of a device, in the order they run."""
    body = _TC.pack(index, 0, hook.parent, 0)
    body += netlink.attribute(_CHAIN, _U32.pack(0))
    found = []
    for message in _list(_GET_FILTER, body):
        _, handle, _, info = _TC.unpack_from(message)
        fields = netlink.attributes(message, _TC.size)
        each = Filter(info >> 16, netlink.text(fields[_KIND]))
        if each.kind == 'bpf' and handle == _HANDLE:
            options = netlink.attributes(fields[_OPTIONS])
            said = notices.in_filter_name(
                netlink.text(options.get(_NAME, b''))
            )
            if said is not None:
                (program_id,) = _U32.unpack(options[_PROGRAM_ID])
                each = each._replace(program_id=program_id, notices=said)
        # Without a handle, it is the heading of a priority.
        if handle:
            found.append(each)
    return found


def attached(index: int, hook: Hook) -> Filter | None:
    """Return our filter, if it is there."""
    return next((f for f in filters(index, hook) if f.program_id), None)


def with_both_hooks() -> set[int]:
    """Return the indexes of the devices that have the qdisc for that."""
    listed = _list(_GET_QDISC, _TC.pack(0, 0, 0, 0))
    return {_TC.unpack_from(each)[0] for each in listed if b'clsact\0' in each}


def programs() -> Iterator[libbpf.Program]:
    """Yield each that an earlier agent has attached."""
    seen = set()
    for short_id in short_ids():
        for index, wanted in zip(devices(short_id), (QVB, QBR, TAP)):
            for hook in wanted if index else ():
                found = attached(index, hook)
                if found and found.program_id not in seen:
                    seen.add(found.program_id)
                    yield libbpf.Program.by_id(found.program_id)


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
        _qdisc(
            _ADD_QDISC, netlink.CREATE | netlink.EXCLUSIVE, index, b'clsact\0'
        )


def add_ingress_hook(index: int) -> None:
    """For a tap: libvirt can replace this qdisc, but would fail on clsact."""
    with unless(errno.EEXIST):
        _qdisc(
            _ADD_QDISC, netlink.CREATE | netlink.EXCLUSIVE, index, b'ingress\0'
        )


def attach(
    index: int,
    hook: Hook,
    program: libbpf.Program,
    slot: int,
    said: Iterable[notices.Notice] = (),
) -> None:
    """Any program that is there gives way between two packets."""
    options = (
        netlink.attribute(_FD, _U32.pack(program.fd))
        + netlink.attribute(_NAME, notices.filter_name(said))
        + netlink.attribute(_FLAGS, _U32.pack(_DIRECT_ACTION))
        + netlink.attribute(_CLASS_ID, _U32.pack(_QDISC | slot))
    )
    body = _naming(index, hook) + netlink.attribute(_OPTIONS, options)
    _request(_ADD_FILTER, netlink.CREATE | netlink.REPLACE, body)


def detach(index: int, hooks: tuple[Hook, ...]) -> None:
    for hook in hooks:
        if attached(index, hook):
            _request(_DELETE_FILTER, 0, _naming(index, hook))


def remove_both_hooks(index: int) -> None:
    """Open vSwitch cannot police a port that has them."""
    with unless(errno.ENOENT, errno.EINVAL):
        _qdisc(_DELETE_QDISC, 0, index, b'clsact\0')


def set_group(index: int, wanted: int) -> None:
    # The kernel reports it as a change even if it is none.
    if group(index) != wanted:
        value = netlink.attribute(_GROUP, _U32.pack(wanted))
        _request(_SET_LINK, 0, struct.pack('=4xi8x', index) + value)


def group(index: int) -> int:
    link = struct.pack('=4xi8x', index)
    [found] = _request(_GET_LINK, 0, link)
    return int(*_U32.unpack(netlink.attributes(found, len(link))[_GROUP]))


def _qdisc(kind: int, flags: int, index: int, name: bytes) -> None:
    qdisc = _TC.pack(index, _QDISC, _QDISC_PARENT, 0)
    _request(kind, flags, qdisc + netlink.attribute(_KIND, name))


def _naming(index: int, hook: Hook) -> bytes:
    """Return the start of a request about that filter."""
    info = hook.priority << 16 | socket.htons(3)  # For every protocol.
    head = _TC.pack(index, _HANDLE, hook.parent, info)
    return head + netlink.attribute(_KIND, b'bpf\0')


def _list(kind: int, body: bytes) -> list[bytes]:
    return netlink.ask(
        netlink.ROUTE, netlink.Request(kind, netlink.DUMP, body)
    )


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
