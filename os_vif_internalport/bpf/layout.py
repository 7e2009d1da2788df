# SPDX-License-Identifier: Apache-2.0
"""The structures of src/maps.h and src/events.h, which say what they mean."""

import ctypes
import enum
import struct

MAX_POLICIES = 256
MAX_LOOKUPS = 1000
#: Added to the direction of a service for fragments, which have no ports.
PORTLESS = 2
RING_EVENTS = 64
EVENT_BYTES = 128

_U8, _U16 = ctypes.c_uint8, ctypes.c_uint16
_U32, _U64 = ctypes.c_uint32, ctypes.c_uint64

# The tries' keys are packed by the hundred thousand, which ctypes is slow at.
#: The length of the prefix in bits, and the owner's id.
KEY_HEAD = struct.Struct('=IQ')
INDEX_KEY = struct.Struct('=IQI')
ADDRESS_KEY = struct.Struct('=IQ6sH16s')
SERVICE_KEY = struct.Struct('=IQBBxB2s2x')
USE_KEY = struct.Struct('=IQQ')
#: Of src/trunk.h.
VLAN_KEY = struct.Struct('=HH')


class Direction(enum.IntEnum):
    FROM_GUEST = 0
    TO_GUEST = 1


class Mode(enum.IntEnum):
    CLOSED = 0
    OPEN = 1
    STATELESS = 2
    STATEFUL = 3


class Verdict(enum.IntEnum):
    """Every one but the first is a cause of drops."""

    PASS = 0
    CLOSED = 1
    MALFORMED = 2
    SPOOFED = 3
    SERVER = 4
    NO_RULE = 5
    FRAGMENT = 6
    TABLE_FULL = 7
    HOST = 8
    VLAN = 9


class TcpState(enum.IntEnum):
    """By conntrack's names."""

    NONE = 0
    SYN_SENT = 1
    SYN_SENT2 = 2
    SYN_RECV = 3
    ESTABLISHED = 4
    FIN_WAIT = 5
    CLOSE_WAIT = 6
    LAST_ACK = 7
    TIME_WAIT = 8
    CLOSE = 9


class EventKind(enum.IntEnum):
    DROP = 0
    ACCEPT = 1


class Host(ctypes.Structure):
    _fields_ = [('heartbeat_ns', _U64)]


class Port(ctypes.Structure):
    _fields_ = [
        ('policies', _U64),
        ('sources', _U64),
        ('name', _U64),
        ('generation', _U32),
        ('qvb', _U32),
        ('tap', _U32),
        ('max_frame', _U32),
        ('mode', _U8),
        ('unchecked', _U8),
        ('refused_rules', _U16),
        ('id', ctypes.c_char * 44),
    ]


class PolicyList(ctypes.Structure):
    _fields_ = [('ids', _U64 * MAX_POLICIES), ('logged', _U64)]


class Clause(ctypes.Structure):
    _fields_ = [
        ('owner', _U64),
        ('rule', _U64),
        ('subset', _U32),
        ('next', _U32),
        ('local', _U8 * 16),
        ('local_mask', _U8 * 16),
        ('first_source_port', _U16),
        ('last_source_port', _U16),
        ('unused', _U32),
    ]


class Network(ctypes.Structure):
    _fields_ = [('address', _U8 * 16), ('length', _U8), ('is_given', _U8)]


class Rule(ctypes.Structure):
    _fields_ = [
        ('id', _U64),
        ('group', ctypes.c_char * 40),
        ('remote_group', ctypes.c_char * 40),
        ('remote', Network),
        ('local', Network),
        ('ports', _U16 * 2),
        ('source_ports', _U16 * 2),
        ('direction', _U8),
        ('version', _U8),
        ('protocol', _U8),
        ('unused', _U8),
    ]


class Source(ctypes.Structure):
    _fields_ = [('network', Network), ('version', _U8), ('mac', _U8 * 6)]


class Flow(ctypes.Structure):
    _fields_ = [
        ('local', _U8 * 16),
        ('remote', _U8 * 16),
        ('local_port', _U16),
        ('remote_port', _U16),
        ('protocol', _U8),
        ('version', _U8),
        ('kind', _U8),
        ('has_ah', _U8),
    ]


class Event(ctypes.Structure):
    _fields_ = [
        ('sum', _U64),
        ('number', _U64),
        ('rule', _U64),
        ('flow', Flow),
        ('length', _U32),
        ('verdict', _U8),
        ('direction', _U8),
        ('is_whole', _U8),
        ('unused', _U8),
        ('frame', _U8 * EVENT_BYTES),
    ]
