# SPDX-License-Identifier: Apache-2.0
"""Traffic control: the qdiscs that hold filters, and cls_bpf's filters.

The numbers are from linux/rtnetlink.h and linux/pkt_cls.h.
"""

from __future__ import annotations

from collections.abc import Iterator
import errno
import socket
import struct
from typing import NamedTuple

from os_vif_internalport.kernel import netlink

INGRESS, EGRESS = 0xFFFFFFF2, 0xFFFFFFF3
#: The types of the kernel's news that a qdisc or a filter has gone.
DELETIONS = _DELETE_QDISC, _DELETE_FILTER = 37, 45

#: These keep no packet waiting while the device could send it.
PLAIN_QDISCS = {'noqueue', 'mq', 'pfifo_fast', 'pfifo', 'fq_codel', 'fq'}

_ADD_QDISC, _GET_QDISC, _ADD_FILTER, _GET_FILTER = 36, 38, 44, 46
_KIND, _OPTIONS, _CHAIN = 1, 2, 11
_CLASS_ID, _FD, _NAME, _FLAGS, _PROGRAM_ID = 3, 6, 7, 8, 11
_DIRECT_ACTION, _EVERY_PROTOCOL = 1, 3
_HANDLE, _QDISC, _QDISC_PARENT = 1, 0xFFFF0000, 0xFFFFFFF1
# The device, the handle, the parent, and the priority with the protocol.
_HEADER = struct.Struct('=4xiIII')


class Filter(NamedTuple):
    priority: int
    kind: str
    #: These are set only where ``put_bpf`` could have put it.
    name: str = ''
    program_id: int = 0


def filters(index: int, parent: int) -> Iterator[Filter]:
    """Yield all that are on that side of a device, in the order they run."""
    body = _HEADER.pack(index, 0, parent, 0)
    body += netlink.attribute(_CHAIN, bytes(4))
    for message in netlink.dump(netlink.ROUTE, _GET_FILTER, body):
        _, handle, _, info = _HEADER.unpack_from(message)
        fields = netlink.attributes(message, _HEADER.size)
        found = Filter(info >> 16, netlink.text(fields[_KIND]))
        if found.kind == 'bpf' and handle == _HANDLE:
            options = netlink.attributes(fields[_OPTIONS])
            found = found._replace(
                name=netlink.text(options.get(_NAME, b'')),
                program_id=netlink.number(options.get(_PROGRAM_ID, bytes(4))),
            )
        # Without a handle, it is the heading of a priority.
        if handle:
            yield found


def with_clsact() -> set[int]:
    """Return the indexes of the devices that have that qdisc."""
    return {index for index, kinds in qdiscs().items() if 'clsact' in kinds}


def qdiscs() -> dict[int, set[str]]:
    """Return the kinds that each device has, by its index."""
    found: dict[int, set[str]] = {}
    for each in netlink.dump(netlink.ROUTE, _GET_QDISC, bytes(_HEADER.size)):
        # The kind comes first, and the rest would be slow to read.
        kind = next(netlink.members(each[_HEADER.size :]))
        index = _HEADER.unpack_from(each)[0]
        found.setdefault(index, set()).add(netlink.text(kind))
    return found


def add_qdisc(index: int, kind: str) -> None:
    """Add ``clsact`` or ``ingress``, unless the device has either."""
    flags = netlink.CREATE | netlink.EXCLUSIVE
    with netlink.unless(errno.EEXIST):
        netlink.change(_ADD_QDISC, flags, _qdisc(index, kind))


def delete_qdisc(index: int, kind: str) -> None:
    """Leave one of the other kind."""
    with netlink.unless(errno.ENOENT, errno.EINVAL):
        netlink.change(_DELETE_QDISC, 0, _qdisc(index, kind))


def put_bpf(
    index: int, parent: int, priority: int, fd: int, name: str, minor: int
) -> None:
    """Any program that is there gives way between two packets.

    ``minor`` goes in its class id, which libbpf could not set.
    """
    numbers = {_FD: fd, _FLAGS: _DIRECT_ACTION, _CLASS_ID: _QDISC | minor}
    options = netlink.attribute(_NAME, name)
    for kind, value in numbers.items():
        options += netlink.attribute(kind, struct.pack('=I', value))
    body = _bpf(index, parent, priority) + netlink.attribute(_OPTIONS, options)
    netlink.change(_ADD_FILTER, netlink.CREATE | netlink.REPLACE, body)


def delete_bpf(index: int, parent: int, priority: int) -> None:
    netlink.change(_DELETE_FILTER, 0, _bpf(index, parent, priority))


def _qdisc(index: int, kind: str) -> bytes:
    header = _HEADER.pack(index, _QDISC, _QDISC_PARENT, 0)
    return header + netlink.attribute(_KIND, kind)


def _bpf(index: int, parent: int, priority: int) -> bytes:
    info = priority << 16 | socket.htons(_EVERY_PROTOCOL)
    header = _HEADER.pack(index, _HANDLE, parent, info)
    return header + netlink.attribute(_KIND, 'bpf')
