# SPDX-License-Identifier: Apache-2.0
"""Netlink: pyroute2 for a plug, and our own where that is too slow.

pyroute2 takes 14 times as long to list devices, of which a full host has
thousands, and 3 to 7 times for connections. It takes 10 times as long to give
a port its filters, without which the port may be open, and 3 times to
reconnect one. It also lacks a filter's program id. Ours uses nothing but a
socket, so it is safe under eventlet.
"""

from __future__ import annotations

from collections.abc import Container
from collections.abc import Iterable
from collections.abc import Iterator
from collections.abc import Sequence
import contextlib
import errno
import itertools
import os
import socket
import struct
from typing import Any
from typing import NamedTuple

from os_vif_internalport.kernel import descriptors

ROUTE = 0
NETFILTER = 12

#: Groups of news of ROUTE.
LINKS, TC, IPV4_ADDRESSES = 0x1, 0x8, 0x10
#: And of NETFILTER.
NFTABLES = 0x40

ACK = 0x4
DUMP = 0x300
REPLACE, EXCLUSIVE, CREATE = 0x100, 0x200, 0x400

_REQUEST = 0x1
_INTERRUPTED = 0x10
NOOP, _ERROR, _DONE = 1, 2, 3
_NESTED = 0x8000
_HEADER = struct.Struct('=IHHII')
_ATTRIBUTE = struct.Struct('=HH')
_TIMEOUT_S = 120
_DUMP_TRIES = 20
# So many refusals fit in a socket's buffer.
_REQUESTS_AT_ONCE = 100
# Both take CAP_NET_ADMIN.
_FORCE_SEND_BUFFER, _FORCE_RECEIVE_BUFFER = 32, 33
_BUFFER_BYTES = 1 << 24
# They may come faster than we read them.
_MOST_NEWS = 100_000


class Request(NamedTuple):
    type: int
    flags: int
    body: bytes


@contextlib.contextmanager
def iproute() -> Iterator[Any]:
    """It may use asyncio, so a service calls it only in its privsep daemon."""
    # It is slow to import, and a command that only looks does without it.
    import pyroute2

    try:
        with pyroute2.IPRoute() as ip:
            yield ip
    except pyroute2.NetlinkError as error:
        raise OSError(error.code, os.strerror(error.code)) from error


@contextlib.contextmanager
def unless(*codes: int) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in codes:
            raise


def ask(protocol: int, *requests: Request) -> list[bytes]:
    """Return the bodies of the answers, or raise the first refusal.

    Each request with the flag ACK or DUMP is waited for.
    """
    # The kernel flags a dump during which something changed, as it may have
    # left entries out.
    for _ in range(_DUMP_TRIES):
        with connect(protocol) as kernel:
            bodies, is_whole = exchange(kernel, requests)
        if is_whole:
            return bodies
    raise OSError(errno.EAGAIN, 'the kernel kept changing what it listed')


def change(kind: int, flags: int, body: bytes) -> None:
    """Change a link or its tc."""
    ask(ROUTE, Request(kind, flags | ACK, body))


def dump(protocol: int, kind: int, body: bytes) -> list[bytes]:
    return ask(protocol, Request(kind, DUMP, body))


def stream(protocol: int, kind: int, body: bytes) -> Iterator[bytes]:
    """Yield a dump's bodies as they arrive, even if it changes meanwhile."""
    with connect(protocol) as kernel:
        kernel.send(_packed(Request(kind, DUMP, body)))
        yield from (found for _, found in _answers(kernel, 1) if found)


def tell(
    protocol: int, requests: Iterable[Request], harmless: Container[int]
) -> int:
    """Send any number of requests without ACK. Return how many took effect."""
    count, rest = 0, iter(requests)
    with connect(protocol) as kernel:
        while some := [*itertools.islice(rest, _REQUESTS_AT_ONCE)]:
            last = Request(NOOP, ACK, b'')
            kernel.send(b''.join(map(_packed, [*some, last])))
            # There is an answer for each refusal, and one for the last.
            count += len(some) + 1 - len([*_answers(kernel, 1, harmless)])
    return count


def attributes(data: bytes, offset: int = 0) -> dict[int, bytes]:
    # A full host has 100,000 of them, so this loop calls nothing that it
    # can spare.
    found, end, unpack = {}, len(data), _ATTRIBUTE.unpack_from
    while offset < end:
        length, kind = unpack(data, offset)
        found[kind & 0x3FFF] = data[offset + 4 : offset + length]
        offset += (length + 3) & ~3 or 4
    return found


def members(data: bytes) -> Iterator[bytes]:
    """Yield the values in a list, whose attributes are all of one kind."""
    offset = 0
    while offset < len(data):
        length, _ = _ATTRIBUTE.unpack_from(data, offset)
        yield data[offset + 4 : offset + length]
        offset += _padded(length) or 4


def attribute(kind: int, value: bytes | str) -> bytes:
    data = os.fsencode(value) + b'\0' if isinstance(value, str) else value
    packed = _ATTRIBUTE.pack(4 + len(data), kind) + data
    return packed.ljust(_padded(len(packed)), b'\0')


def nest(kind: int, *members: bytes) -> bytes:
    return attribute(kind | _NESTED, b''.join(members))


def text(value: bytes) -> str:
    return os.fsdecode(value.rstrip(b'\0'))


def number(value: bytes, offset: int = 0) -> int:
    """Read 32 bits in the host's byte order."""
    return int(*struct.unpack_from('=I', value, offset))


def connect(protocol: int) -> socket.socket:
    kernel = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, protocol)
    kernel.settimeout(_TIMEOUT_S)
    return kernel


class Channel:
    """For one thread's many requests. Closing a socket can take 20 ms."""

    def __init__(self, protocol: int) -> None:
        self._protocol = protocol
        self._kernel: socket.socket | None = None

    def ask(self, *requests: Request) -> list[bytes]:
        if not self._kernel:
            self._kernel = connect(self._protocol)
            self._kernel.setsockopt(
                socket.SOL_SOCKET, _FORCE_SEND_BUFFER, _BUFFER_BYTES
            )
        try:
            return exchange(self._kernel, requests)[0]
        except OSError:
            if len(requests) > 1:
                # The other answers would be taken for the next request's.
                self.close()
            raise

    def close(self) -> None:
        if self._kernel:
            self._kernel.close()
        self._kernel = None


class News:
    """What the kernel tells these groups, from the moment that it is made."""

    def __init__(self, protocol: int, groups: int) -> None:
        self._kernel = connect(protocol)
        # Without privilege, news is only lost sooner.
        with contextlib.suppress(PermissionError):
            self._kernel.setsockopt(
                socket.SOL_SOCKET, _FORCE_RECEIVE_BUFFER, _BUFFER_BYTES
            )
        self._kernel.bind((0, groups))

    def read(self, wait_s: float = 0) -> list[tuple[int, bytes]] | None:
        """Return each message's type and body, or None if some were lost."""
        found: list[tuple[int, bytes]] = []
        has_lost_some = False
        self._kernel.settimeout(wait_s)
        for _ in range(_MOST_NEWS):
            try:
                data = self._kernel.recv(1 << 16)
                found += ((kind, body) for kind, _, body in _messages(data))
            except (BlockingIOError, socket.timeout):
                return None if has_lost_some else found
            except OSError as error:
                if error.errno != errno.ENOBUFS:
                    raise
                has_lost_some = True
            self._kernel.settimeout(0)
        return None

    def set_aside(self) -> None:
        self._kernel = descriptors.socket_aside(self._kernel)

    def fileno(self) -> int:
        return self._kernel.fileno()

    def close(self) -> None:
        self._kernel.close()


def exchange(
    kernel: socket.socket, requests: Sequence[Request]
) -> tuple[list[bytes], bool]:
    """Return the bodies of the answers, and whether a dump is whole."""
    awaited = sum(bool(r.flags & ACK) or r.flags == DUMP for r in requests)
    kernel.send(b''.join(map(_packed, requests)))
    answers = [*_answers(kernel, awaited)]
    is_whole = not any(flags & _INTERRUPTED for flags, _ in answers)
    return [body for _, body in answers if body], is_whole


def _answers(
    kernel: socket.socket, awaited: int, harmless: Container[int] = ()
) -> Iterator[tuple[int, bytes]]:
    """Yield each one's flags and body. An ending or a refusal has no body."""
    while awaited:
        for kind, flags, body in _messages(kernel.recv(1 << 16)):
            if kind in (_ERROR, _DONE):
                code, body = -struct.unpack_from('=i', body)[0], b''
                if code and code not in harmless:
                    raise OSError(code, os.strerror(code))
                awaited -= not code
            yield flags, body


def _packed(request: Request) -> bytes:
    kind, flags, body = request
    length = _HEADER.size + len(body)
    return _HEADER.pack(length, kind, flags | _REQUEST, 0, 0) + body


def _messages(data: bytes) -> Iterator[tuple[int, int, bytes]]:
    offset = 0
    while offset < len(data):
        length, kind, flags, _, _ = _HEADER.unpack_from(data, offset)
        yield kind, flags, data[offset + _HEADER.size : offset + length]
        offset += _padded(length)


def _padded(length: int) -> int:
    return (length + 3) & ~3
