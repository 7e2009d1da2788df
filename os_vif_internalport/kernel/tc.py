# SPDX-License-Identifier: Apache-2.0
"""Traffic control: the qdiscs that hold filters, and cls_bpf's filters.

The numbers are from linux/rtnetlink.h and linux/pkt_cls.h.
"""

from __future__ import annotations

from collections.abc import Iterator
import errno
import struct
from typing import Any
from typing import NamedTuple

from os_vif_internalport.kernel import netlink

INGRESS, EGRESS = 0xFFFFFFF2, 0xFFFFFFF3
#: The types of the kernel's news that a qdisc or a filter has gone.
DELETIONS = (37, 45)

_GET_QDISC, _GET_FILTER = 38, 46
_KIND, _OPTIONS, _CHAIN = 1, 2, 11
_NAME, _PROGRAM_ID = 7, 11
_HANDLE, _QDISC = 1, 0xFFFF0000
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
    listed = netlink.dump(netlink.ROUTE, _GET_QDISC, bytes(_HEADER.size))
    return {_HEADER.unpack_from(q)[0] for q in listed if b'clsact\0' in q}


def add_qdisc(index: int, kind: str) -> None:
    """Add ``clsact`` or ``ingress``, unless the device has either."""
    with netlink.unless(errno.EEXIST):
        _change('add', kind, index)


def delete_qdisc(index: int, kind: str) -> None:
    """Leave one of the other kind."""
    with netlink.unless(errno.ENOENT, errno.EINVAL):
        _change('del', kind, index)


def put_bpf(
    index: int, parent: int, priority: int, fd: int, name: str, minor: int
) -> None:
    """Any program that is there gives way between two packets.

    ``minor`` goes in its class id, which libbpf could not set.
    """
    options = {'fd': fd, 'name': name, 'classid': _QDISC | minor}
    options |= {'parent': parent, 'prio': priority, 'direct_action': True}
    _change('replace-filter', 'bpf', index, _HANDLE, **options)


def delete_bpf(index: int, parent: int, priority: int) -> None:
    _change('del-filter', 'bpf', index, _HANDLE, parent=parent, prio=priority)


def _change(
    command: str, kind: str, index: int, handle: int = 0, **options: Any
) -> None:
    # For index 0, an old pyroute2 would delete every device's qdisc.
    if not index:
        raise OSError(errno.ENODEV, 'there is no such device')
    with netlink.iproute() as ip:
        ip.tc(command, kind, index, handle, **options)
