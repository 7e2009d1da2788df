# SPDX-License-Identifier: Apache-2.0
"""New TCP connections a second, one after the other.

Both ends run this interpreter, so it serves only endpoints on this machine.
"""

import sys

from os_vif_internalport.bench.results import model
from os_vif_internalport.bench.traffic import endpoint
from os_vif_internalport.bench.traffic import reading

_PYTHON = (sys.executable, '-SIc')
_GRACE_S = 60

# The module "socket" would add as much time again as the kernel takes.
_SERVER = """
import _socket, os, sys
server = _socket.socket()
server.setsockopt(_socket.SOL_SOCKET, _socket.SO_REUSEADDR, 1)
server.bind(('', int(sys.argv[1])))
server.listen(1024)
print('listening', flush=True)
while True:
    os.close(server._accept()[0])
"""
# Closing with a reset leaves no socket waiting, so the ports do not run out.
_CLIENT = """
import _socket, _struct, sys, time
target, seconds = (sys.argv[1], int(sys.argv[2])), int(sys.argv[3])
reset = _struct.pack('ii', 1, 0)
count, start = 0, time.monotonic()
while (elapsed := time.monotonic() - start) < seconds:
    client = _socket.socket()
    client.setsockopt(_socket.SOL_SOCKET, _socket.SO_LINGER, reset)
    client.connect(target)
    client.recv(1)
    client.close()
    count += 1
print(count / elapsed)
"""


def measure(
    client: endpoint.Endpoint,
    server: endpoint.Endpoint,
    seconds: int,
    port: int,
) -> reading.Reading:
    with server.start((*_PYTHON, _SERVER, str(port))) as listener:
        listener.wait_for('listening', _GRACE_S)
        done = client.run(
            (*_PYTHON, _CLIENT, server.address, str(port), str(seconds)),
            seconds + _GRACE_S,
        )
    if done.status:
        raise reading.MeasurementError(f'no connection: {done.output[-200:]}')
    return reading.Reading(model.CONNECTIONS, float(done.output), 'python')
