# SPDX-License-Identifier: Apache-2.0
"""Connections by the ten thousand, to a guest's web server."""

from tests.bpf import case
from tests.bpf import host
from tests.bpf.frames import ACK  # noqa: H301
from tests.bpf.frames import SYN  # noqa: H301

# Each is the flags, and whether the server sends it.
HANDSHAKE = ((SYN, False), (SYN | ACK, True), (ACK, False))
ANSWER = (ACK, True)

_BATCH, _PORTS = 1000, 50_000
_SOURCE_PORT, _DESTINATION_PORT = 34, 36


class CrowdTestCase(case.GuestTestCase):
    def say(self, clients, *segments, port_id=None):
        """Return for how many of these numbers the last segment passed."""
        passed = 0
        for at in range(0, len(clients), _BATCH):
            steps = [
                self.step(clients[at : at + _BATCH], *each, port_id)
                for each in segments
            ]
            passed += self.host.send(steps)[0][-1]
        return passed

    def step(self, clients, flags, back, port_id=None, off_by=0):
        port_id = port_id or self.port_id
        at = _DESTINATION_PORT if back else _SOURCE_PORT
        patterns, sent = {}, []
        for address, port in (divmod(each, _PORTS) for each in clients):
            if address not in patterns:
                peer = f'203.0.113.{1 + address}'
                talk = self.talk(80, port_id=port_id, peer=peer)
                (patterns[address],) = talk.tcp(flags, back, off_by).frames
            frame = patterns[address]
            number = (1024 + port).to_bytes(2, 'big')
            sent.append(frame[:at] + number + frame[at + 2 :])
        return host.Step(port_id, back, sent)
