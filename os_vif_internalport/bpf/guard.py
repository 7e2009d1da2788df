# SPDX-License-Identifier: Apache-2.0
"""Closes each hybrid port whose qvb has no program yet, while the agent runs.

A new port is also a trunk of every tenant's VLAN until the agent binds it, and
the program passes tagged frames, as stock does. So those wait for the agent.

It is a table of nftables' bridge family, which needs no br_netfilter. Its
rules hold only while a set has an element, and that expires unless it is
renewed. So it never stands in the way of a later driver.
"""

from __future__ import annotations

import ctypes
import errno
import threading

TABLE = 'internalport_bpf'
#: The device group of a qvb that the guard lets be, and of its bridge.
FILTERED_GROUP = 0x627066
#: That of a qvb that has its program, but that the agent has yet to take up.
UNBOUND_GROUP = 0x627065
GROUPS = (FILTERED_GROUP, UNBOUND_GROUP)

# A guest that has just migrated announces itself before it has rules.
_CLOSE = 'iiftype @lease meta protocol != { 0x0806, 0x8035 } counter drop'
_NO_TAGS = 'iiftype @lease ether type { 0x8100, 0x88a8 } counter drop'
_EITHER = f'{{ {FILTERED_GROUP}, {UNBOUND_GROUP} }}'
_REMOVE = f"""
    table bridge {TABLE}
    delete table bridge {TABLE}
"""
_DEFINE = f"""
    table bridge {TABLE} {{
        set lease {{ type iface_type; flags timeout; }}
        chain forward {{
            type filter hook forward priority filter
            iifname "qvb*" iifgroup != {_EITHER} meta {_CLOSE}
            oifname "qvb*" oifgroup != {_EITHER} meta {_CLOSE}
            iifname "qvb*" iifgroup != {FILTERED_GROUP} meta {_NO_TAGS}
            oifname "qvb*" oifgroup != {FILTERED_GROUP} meta {_NO_TAGS}
        }}
    }}
"""
_RENEW = f"""
    flush set bridge {TABLE} lease
    add element bridge {TABLE} lease {{{{ ether timeout {{}}s }}}}
"""


class Guard:
    def __init__(self) -> None:
        try:
            self._nft = nft = ctypes.CDLL('libnftables.so.1')
        except OSError as error:
            message = f'libnftables is needed: {error}'
            raise OSError(errno.ELIBACC, message) from None
        nft.nft_ctx_new.restype = ctypes.c_void_p
        nft.nft_ctx_get_error_buffer.restype = ctypes.c_char_p
        self._context = ctypes.c_void_p(nft.nft_ctx_new(0))
        nft.nft_ctx_buffer_error(self._context)
        self._lock = threading.Lock()

    def place(self, seconds: int) -> None:
        self._run(_REMOVE + _DEFINE + _RENEW.format(seconds))

    def renew(self, seconds: int) -> None:
        try:
            self._run(_RENEW.format(seconds))
        except OSError:
            # Someone has flushed the host's rules.
            self.place(seconds)

    def remove(self) -> None:
        self._run(_REMOVE)

    def _run(self, script: str) -> None:
        """Run it as one transaction."""
        with self._lock:
            nft, context = self._nft, self._context
            if nft.nft_run_cmd_from_buffer(context, script.encode()):
                said = nft.nft_ctx_get_error_buffer(context).decode()
                reason = said.strip().partition('\n')[0]
                raise OSError(
                    errno.EIO, f'nftables refuses the guard: {reason}'
                )
