# SPDX-License-Identifier: Apache-2.0
"""Both ends of netperf's TCP_RR, UDP_RR and TCP_CRR: a byte each way.

This text is handed to an endpoint's own python3, which may be as old as 3.6.
Its arguments are KIND ADDRESS PORT, and for a client SECONDS.
"""

import array
import itertools
import json
import socket
import sys
import time

_LOST_AFTER_S = 1
_STALLED_AFTER_S = 30
_MAX_ROUND_TRIPS = 10_000


def _socket(kind: str, family: int) -> socket.socket:
    if kind == 'udp-rr':
        return socket.socket(family, socket.SOCK_DGRAM)
    return socket.socket(family)


def serve(kind: str, address: str, port: int) -> None:
    server = _socket(kind, socket.getaddrinfo(address, port)[0][0])
    server.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    # A server behind a floating IP does not hold its address.
    server.bind(('', port))
    if kind != 'udp-rr':
        server.listen(1024)
    print('listening', flush=True)
    while kind == 'udp-rr':
        server.sendto(*server.recvfrom(1))
    while True:
        with server.accept()[0] as peer:
            peer.send(peer.recv(1))
            # In TCP_CRR the server closes first, which frees a client's port.
            while kind == 'tcp-rr' and peer.send(peer.recv(1)):
                pass


def ask(kind: str, address: str, port: int, seconds: int) -> None:
    family, _, _, _, target = socket.getaddrinfo(address, port)[0]

    def connect() -> socket.socket:
        client = _socket(kind, family)
        is_udp = kind == 'udp-rr'
        client.settimeout(_LOST_AFTER_S if is_udp else _STALLED_AFTER_S)
        client.connect(target)
        return client

    lasting = None if kind == 'tcp-crr' else connect()
    times_s, per_tenth = array.array('f'), [0] * (10 * seconds)
    start = now = time.perf_counter()
    for sent in itertools.count(1):
        before, client = now, lasting or connect()
        is_answered = _exchange(client, bytes([sent % 256]))
        if not lasting:
            client.recv(1)
            client.close()
        now = time.perf_counter()
        if is_answered:
            times_s.append(now - before)
        if now - start >= seconds:
            break
        per_tenth[int(10 * (now - start))] += is_answered
    ranked = sorted(times_s)
    # Evenly spaced ranks have the percentiles of them all.
    step = len(ranked) // _MAX_ROUND_TRIPS + 1
    kept = ranked[:-1:step] + ranked[-1:]
    found = {
        'answered': len(ranked),
        'seconds': now - start,
        'mean_ms': 1000 * sum(ranked) / max(len(ranked), 1),
        'round_trips_ms': [round(1000 * each, 4) for each in kept],
        'per_tenth': per_tenth,
    }
    print(json.dumps(found))


def _exchange(client: socket.socket, request: bytes) -> bool:
    client.send(request)
    try:
        # The late answer to an earlier datagram is passed over.
        answer = client.recv(1)
        while answer != request:
            if not answer:
                raise ConnectionError('the server closed the connection')
            answer = client.recv(1)
    except socket.timeout:
        if (
            client.getsockopt(socket.SOL_SOCKET, socket.SO_TYPE)
            == socket.SOCK_STREAM
        ):
            raise
        return False
    return True


if __name__ == '__main__':
    name, host, number, *length = sys.argv[1:]
    try:
        if length:
            ask(name, host, int(number), int(length[0]))
        else:
            serve(name, host, int(number))
    except OSError as error:
        sys.exit(str(error))
