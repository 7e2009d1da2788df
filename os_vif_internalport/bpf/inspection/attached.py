# SPDX-License-Identifier: Apache-2.0
"""The programs that are attached to a qvb, and their maps. This takes root."""

from __future__ import annotations

import struct

from os_vif_internalport import exception
from os_vif_internalport.bpf import hooks
from os_vif_internalport.bpf import layout
from os_vif_internalport.bpf import libbpf
from os_vif_internalport.bpf import maps as maps_
from os_vif_internalport.bpf.inspection import reading
from os_vif_internalport.contract import protocols
from os_vif_internalport.contract import query
from os_vif_internalport.kernel import tc

_OTHER_MAC = b'\2\0\0\0\0\1'
_NO_NEXT_HEADER = 59
_SYN = 0x5002


def program_ids(index: int) -> list[int]:
    """Return a device's ingress and egress programs, if it has both."""
    found = [hooks.attached(index, hook) for hook in hooks.QVB]
    return [each.program_id for each in found if each] if all(found) else []


def on_any_port() -> list[int]:
    # A bridge has one program for both.
    found = map(program_ids, tc.with_clsact())
    return next((ids for ids in found if len(set(ids)) == 2), [])


class Attached:
    def __init__(self, ids: list[int]) -> None:
        try:
            self._inward, self._outward = map(libbpf.Program.by_id, ids)
            self.maps = maps_.Maps(self._inward)
        except PermissionError:
            raise exception.HostError(
                "only root can read the BPF firewall's maps"
            ) from None
        except OSError as error:
            raise exception.HostError(error.strerror) from error

    def judge(self, slot: int, packet: reading.Packet) -> layout.Verdict:
        """Give it to the program, as a first packet that leaves no trace."""
        ends = (packet.guest, packet.remote)
        program, mac = self._outward, packet.mac
        if packet.direction is query.Direction.INGRESS:
            program, mac, ends = self._inward, _OTHER_MAC, ends[::-1]
        frame = struct.pack('=B3xH', 2, slot) + mac
        frame += _ip(*ends, packet.protocol, _transport(packet))
        return layout.Verdict(program.run(frame))


def _transport(packet: reading.Packet) -> bytes:
    """One header serves as TCP's SYN, and for the others with ports."""
    first = (packet.source_port, packet.destination_port)
    if packet.protocol in protocols.ICMP.values():
        first = (packet.destination_port, 0)
    elif packet.protocol not in protocols.WITH_PORTS:
        first = (_NO_NEXT_HEADER << 8, 0)
    return struct.pack('!HHH6xH18x', *first, 32, _SYN)


def _ip(
    source: query.Address, target: query.Address, protocol: int, data: bytes
) -> bytes:
    """Return the type of the frame, and the packet."""
    ends = source.packed + target.packed
    if source.version == 6:
        head = struct.pack('!HIHBB', 0x86DD, 6 << 28, len(data), protocol, 64)
        return head + ends + data
    head = struct.pack('!BxH4xBB', 0x45, 20 + len(data), 64, protocol)
    checksum = -int.from_bytes(head + ends, 'big') % 0xFFFF
    return b'\x08\0' + head + checksum.to_bytes(2, 'big') + ends + data
