# SPDX-License-Identifier: Apache-2.0
"""The structures of src/bypass/route.h, which says what they mean."""

import ctypes

BYPASS_PORTS = 1024
MAX_NEIGHBOURS = 65536
ROUTE_BITS = 9
PERIOD_NS = 90_000_000

_U8, _U16 = ctypes.c_uint8, ctypes.c_uint16
_U32, _U64 = ctypes.c_uint32, ctypes.c_uint64


class Tuple(ctypes.Structure):
    _fields_ = [
        ('addresses', _U8 * 32),
        ('ports', _U8 * 4),
        ('protocol', _U8),
        ('version', _U8),
        ('unused', _U16),
    ]


class Passage(ctypes.Structure):
    _fields_ = [
        ('device', _U32),
        ('vlan', _U32),
        ('head', _U64 * 3),
        ('wrapper', _U64 * 8),
    ]


class Route(ctypes.Structure):
    _fields_ = [
        ('lock', _U32),
        ('generation', _U32),
        ('tuple', Tuple),
        ('until_ns', _U64),
        ('sent', _U32),
        ('seen', _U32),
        ('largest', _U32 * 2),
        ('packets', _U32),
        ('epoch', _U8),
        ('is_spoiled', _U8),
        ('is_doubted', _U8),
        ('is_bulk', _U8),
        ('in', Passage),
        ('out', Passage),
        ('door', _U8),
        ('is_rewritten', _U8),
        ('is_routed', _U8),
        ('was_taken', _U8),
        ('checksum_change', _U16),
        ('wrapper_sum', _U16),
        ('priority', _U32),
        ('mark', _U32),
        ('hash', _U32),
        ('queue', _U32),
        ('origin', _U64),
    ]


class Clearance(ctypes.Structure):
    _fields_ = [('until_ns', _U64), ('generation', _U32), ('lapsed_ms', _U32)]


class Digests(ctypes.Structure):
    _fields_ = [('by_route', _U16 * (1 << ROUTE_BITS))]


class Tally(ctypes.Structure):
    _fields_ = [('packets', _U64), ('waiting', _U32), ('unused', _U32)]
