# SPDX-License-Identifier: Apache-2.0
"""A real tap with no guest behind it: whoever opens it plays QEMU's part."""

import fcntl
import os
import struct

from pyroute2 import netns

from os_vif_internalport.bench.lab.network import guest
from os_vif_internalport.bench.lab.sandbox import programs

_TUNSETIFF, _TUNSETOFFLOAD = 0x400454CA, 0x400454D0
_FLAGS = _IFF_TAP, _IFF_NO_PI, _IFF_VNET_HDR = 0x2, 0x1000, 0x4000
_TUN_F_CSUM = 1


class TapGuest(guest.Guest):
    def create(self) -> None:
        programs.ip(
            f'tuntap add {self.tap} mode tap',
            f'link set {self.tap} mtu {self.mtu} addrgenmode none',
            f'link set {self.tap} up',
        )

    def open(self, host: str) -> int:
        """Return a descriptor that takes and gives frames as virtio-net's."""
        netns.pushns(host)
        try:
            handle = os.open('/dev/net/tun', os.O_RDWR | os.O_NONBLOCK)
        finally:
            netns.popns()
        request = struct.pack('16sH', self.tap.encode(), sum(_FLAGS))
        fcntl.ioctl(handle, _TUNSETIFF, request)
        fcntl.ioctl(handle, _TUNSETOFFLOAD, _TUN_F_CSUM)
        return handle
