# SPDX-License-Identifier: Apache-2.0
"""The floor: devices that hand each other their frames, and do no more."""

import ctypes
import os
import socket
import struct

from os_vif_internalport.bench.lab.sandbox import errors
from os_vif_internalport.kernel import tc

_CLASSIFIER = 3
# An operation, its registers, an offset and a constant: see linux/bpf.h.
_INSTRUCTION = struct.Struct('=BBhi')
_MOVE, _CALL, _EXIT = 0xB7, 0x85, 0x95
_BPF_REDIRECT = 23


def join(*devices: str) -> None:
    """Send all that either of two devices receives out of the other."""
    one, other = map(socket.if_nametoindex, devices)
    for source, target in ((one, other), (other, one)):
        program = redirect_to(target)
        tc.add_qdisc(source, 'clsact')
        tc.put_bpf(source, tc.INGRESS, 1, program, 'floor', 0)
        os.close(program)


def redirect_to(index: int) -> int:
    """Load ``return bpf_redirect(index, 0)``, and return its descriptor."""
    code = [
        _INSTRUCTION.pack(_MOVE, 1, 0, index),
        _INSTRUCTION.pack(_MOVE, 2, 0, 0),
        _INSTRUCTION.pack(_CALL, 0, 0, _BPF_REDIRECT),
        _INSTRUCTION.pack(_EXIT, 0, 0, 0),
    ]
    descriptor: int = ctypes.CDLL('libbpf.so.1').bpf_prog_load(
        *(_CLASSIFIER, b'floor', b'Apache-2.0', b''.join(code)),
        *(ctypes.c_size_t(len(code)), None),
    )
    if descriptor < 0:
        cause = os.strerror(-descriptor)
        raise errors.LabError(f"cannot load the floor's program: {cause}")
    return descriptor
