# SPDX-License-Identifier: Apache-2.0
"""Conversations between a guest and another party, set or at random."""

import itertools
import zlib

import netaddr

from tests.bpf import cloud as cloud_
from tests.bpf import frames
from tests.bpf import host
from tests.bpf.frames import ACK  # noqa: H301
from tests.bpf.frames import FIN  # noqa: H301
from tests.bpf.frames import PSH  # noqa: H301
from tests.bpf.frames import RST  # noqa: H301
from tests.bpf.frames import SYN  # noqa: H301
from tests.bpf.frames import URG  # noqa: H301

STRANGER = cloud_.Port(
    'fa:16:3e:ff:ff:fe', ['192.0.2.245', '2001:db8::f5'], [], False
)
_PAIR = {4: '192.0.2.250', 6: '2001:db8::fa'}
_EXTENSIONS = (frames.OPTIONS, frames.ROUTING, frames.AH)
_SEGMENTS = (SYN, SYN | ACK, ACK, ACK, ACK | PSH, FIN | ACK, RST, RST | ACK)
_ODD_SEGMENTS = (0, FIN, SYN | FIN, SYN | RST, SYN | URG, ACK | URG, 63)
_PORTLESS = (2, 4, 8, 41, 46, 47, 50, 51, 59, 89, 112, 113, 200)


class Talk:
    """The client speaks first. ``back`` is what the server sends."""

    def __init__(self, port_id, guest, other, is_guests, ports):
        self.port_id, self.is_guests, self.ports = port_id, is_guests, ports
        self.ends = (guest, other) if is_guests else (other, guest)
        self.version = guest.version
        self.icmp = frames.ICMP if self.version == 4 else frames.ICMPV6
        self.extras, self.datagram_ids = (), None
        # All that two addresses say goes in order, on one CPU.
        both = ''.join(sorted((guest.address, other.address)))
        self.lane = zlib.crc32(both.encode()) >> 8 & 1

    def say(self, protocol, payload, back=False):
        ends = self.ends[::-1] if back else self.ends
        if self.datagram_ids and len(payload) > 32:
            sent = frames.fragments(
                *ends, protocol, payload, next(self.datagram_ids), self.extras
            )
        else:
            sent = [frames.ip(*ends, protocol, payload, self.extras)]
        return host.Step(self.port_id, self.is_guests != back, sent)

    def tcp(self, flags, back=False, off_by=0, data=b''):
        """No data is counted, so each side's next number stays the same."""
        mine, theirs = (7_000_001, 1001) if back else (1001, 7_000_001)
        seq = mine - bool(flags & SYN) + off_by
        return self.segment(back, flags, seq, theirs + off_by, data)

    def segment(self, back, *fields, **more):
        segment = frames.tcp(self._ports(back), *fields, **more)
        return self.say(frames.TCP, segment, back)

    def handshake(self):
        return [self.tcp(SYN), self.tcp(SYN | ACK, back=True), self.tcp(ACK)]

    def udp(self, back=False, protocol=frames.UDP):
        return self.say(
            protocol, frames.udp(self._ports(back), bytes(80)), back
        )

    def sctp(self, tag, chunk, offered_tag=0, back=False, flags=0):
        packet = frames.sctp(self._ports(back), tag, chunk, offered_tag, flags)
        return self.say(frames.SCTP, packet, back)

    def dccp(self, kind, back=False):
        return self.say(
            frames.DCCP, frames.dccp(self._ports(back), kind), back
        )

    def _ports(self, back):
        return self.ports[::-1] if back else self.ports


class Talker:
    """Makes up a round's conversations, each with its own source port."""

    def __init__(self, cloud):
        self._cloud, self._chance = cloud, cloud.chance
        self._numbers = itertools.count(10000)
        self._datagram_ids = itertools.count(1)
        self._used = set()
        self.kinds = {
            'tcp': self._tcp,
            'any segments': self._any_segments,
            'udp': self._udp,
            'query': self._query,
            'any icmp': self._any_icmp,
            'error': self._error,
            'sctp': self._sctp,
            'dccp or udplite': self._dccp_or_udplite,
            'portless': self._portless,
            'dhcp': self._dhcp,
            'discovery': self._discovery,
            'not ip': self._not_ip,
            'tagged': self._tagged,
        }

    def any(self):
        """Return a kind of conversation, its lane, and its steps."""
        talk = self.talk()
        kind = self._chance.choice([*self.kinds, *['any segments'] * 3])
        steps = self.kinds[kind](talk)
        return kind, talk.lane, steps

    def lasting(self):
        """Return the steps that open a connection, and two that go on."""
        talk = self.talk()
        while self._could_change_mac(talk):
            talk = self.talk()
        if self._chance.random() < 0.5:
            return talk.handshake(), [talk.tcp(ACK, True), talk.tcp(ACK)]
        return [talk.udp(), talk.udp(True)], [talk.udp(True), talk.udp()]

    def _could_change_mac(self, talk):
        """A connection lasts as long as its address, with whichever MAC."""
        port = self._cloud.ports.get(talk.port_id, STRANGER)
        return any(
            end.address in _PAIR.values()
            and (end.mac != cloud_.PAIR_MAC or not port.addresses)
            for end in talk.ends
        )

    def spoilt(self):
        """Return a conversation's beginning, and its next frame, damaged."""
        chance, talk = self._chance, self.talk()
        talk.datagram_ids = None
        if chance.random() < 0.2:
            *before, last = self._error(talk, is_damaged=True)
            return before, last
        kinds = (self._tcp, self._udp, self._query, self._sctp)
        steps = chance.choice(kinds)(talk)
        *before, last = steps[: chance.randint(1, len(steps))]
        return before, last._replace(frames=[damaged(chance, *last.frames)])

    def talk(self):
        chance, cloud = self._chance, self._cloud
        ports = dict.fromkeys(cloud.trusted, STRANGER) | cloud.ports
        port_id, port = chance.choice(list(ports.items()))
        version = chance.choice((4, 6))
        own = port.end(version) or STRANGER.end(version)._replace(mac=port.mac)
        link_local = str(netaddr.EUI(port.mac).ipv6_link_local())
        guest = chance.choice(
            [own] * 12
            + [frames.End(cloud_.PAIR_MAC, _PAIR[version])] * 3
            + [own._replace(mac=STRANGER.mac)]
            + [own._replace(address=_PAIR[version])]
            + [own._replace(address=link_local)] * (version == 6)
        )
        peers = [p.end(version) for p in cloud.ports.values() if p is not port]
        addresses = [*cloud_.OUTSIDE[version] * 2] + [
            peer.address
            for peer in peers
            if peer and peer.address != guest.address
        ]
        other = frames.End(cloud_.OUTSIDE_MAC, chance.choice(addresses))
        service = chance.choice((*cloud_.SERVICES, chance.randrange(1, 5100)))
        numbers = (next(self._numbers), service)
        talk = Talk(port_id, guest, other, chance.random() < 0.5, numbers)
        if chance.random() < 0.2:
            first = [frames.HOP_BY_HOP] * chance.randint(0, 1)
            talk.extras = first + chance.sample(
                _EXTENSIONS, chance.randint(0, 3)
            )
        if chance.random() < 0.2:
            talk.datagram_ids = self._datagram_ids
            # Linux reassembles nothing behind AH.
            talk.extras = _without_ah(talk.extras)
        return talk

    def _tcp(self, talk):
        closer = self._chance.random() < 0.5
        return [
            *talk.handshake(),
            talk.tcp(ACK | PSH, back=True, data=bytes(60)),
            talk.tcp(FIN | ACK, closer),
            talk.tcp(FIN | ACK, not closer),
            talk.tcp(ACK, closer),
        ]

    def _any_segments(self, talk):
        chance = self._chance
        steps = self._tcp(talk)[: chance.choice((0, 0, 1, 2, 3, 3))]
        for _ in range(chance.randint(2, 14)):
            is_odd = chance.random() < 0.1
            flags = chance.choice(_ODD_SEGMENTS if is_odd else _SEGMENTS)
            steps.append(talk.tcp(flags, back=chance.random() < 0.5))
        return steps

    def _udp(self, talk):
        return [talk.udp(), talk.udp(back=True), talk.udp()]

    def _query(self, talk):
        chance = self._chance
        pairs = {4: ((8, 0), (8, 0), (13, 14)), 6: ((128, 129), (139, 140))}
        asked, answer = chance.choice(pairs[talk.version])
        code, ident = chance.choice((0, 0, 1)), talk.ports[0]
        return [
            talk.say(talk.icmp, frames.icmp(kind, code, each, bytes(60)), back)
            for kind, each, back in (
                (asked, ident, False),
                (answer, ident + 40000 & 0xFFFF, True),
                (answer, ident, False),
                (answer, ident, True),
                (asked, ident, True),
            )
        ]

    def _any_icmp(self, talk):
        chance = self._chance
        kind = chance.choice(
            (chance.randrange(20), chance.randrange(126, 145))
        )
        if kind == 134:
            talk.extras = _without_ah(talk.extras)
        message = frames.icmp(kind, chance.randrange(2), talk.ports[0])
        return [talk.say(talk.icmp, message, back) for back in (False, True)]

    def _error(self, talk, is_damaged=False):
        chance = self._chance
        talk.datagram_ids = None
        steps = chance.choice((self._tcp, self._udp, self._query))(talk)
        steps = steps[: chance.randint(1, 2)]
        quoted = chance.choice(steps)
        quote = quoted.frames[0][frames.ETHERNET :]
        kind = chance.choice(
            (3, 5, 11, 12) if talk.version == 4 else (1, 2, 4)
        )
        message = frames.icmp(
            kind, 1, data=quote[: chance.choice((28, 48, 200))]
        )
        if is_damaged:
            message = damaged(chance, bytes(frames.ETHERNET) + message)[14:]
            message = message.ljust(4)
        ends = talk.ends[
            :: -1 if quoted.is_from_guest == talk.is_guests else 1
        ]
        third = '203.0.113.1' if talk.version == 4 else '2001:db8:3::1'
        error, from_a_router, to_a_stranger = (
            host.Step(
                talk.port_id,
                not quoted.is_from_guest,
                [frames.error(*each, message)],
            )
            for each in (
                ends,
                (ends[0]._replace(address=third), ends[1]),
                (ends[0], ends[1]._replace(address=third)),
            )
        )
        if is_damaged:
            return [*steps, error]
        return [error, *steps, from_a_router, to_a_stranger, error]

    def _sctp(self, talk):
        return [
            talk.sctp(0, 1, offered_tag=11),
            talk.sctp(12, 2, offered_tag=22, back=True),
            talk.sctp(11, 2, offered_tag=22, back=True),
            talk.sctp(22, 10),
            talk.sctp(11, 11, back=True),
            talk.sctp(12, 0, back=True),
            talk.sctp(11, 0, back=True),
            # The server has rebooted, so it aborts, and begins anew.
            talk.sctp(22, 6, back=True),
            talk.sctp(11, 6, back=True, flags=1),
            talk.sctp(22, 6, back=True, flags=1),
            talk.sctp(0, 1, offered_tag=33, back=True),
        ]

    def _dccp_or_udplite(self, talk):
        # Recent kernels do not tell their connections apart by the ports.
        addresses = frozenset(end.address for end in talk.ends)
        if (talk.port_id, addresses) in self._used:
            return []
        self._used.add((talk.port_id, addresses))
        return [
            *(talk.dccp(0), talk.dccp(1, back=True)),
            *(talk.udp(back, frames.UDPLITE) for back in (False, True)),
        ]

    def _portless(self, talk):
        protocol = self._chance.choice(_PORTLESS)
        talk.extras = _without_ah(talk.extras)
        if talk.version == 6 and protocol in (frames.AH, 59):
            protocol, talk.datagram_ids = 59, None
        payload = bytes(40)
        return [talk.say(protocol, payload, back) for back in (False, True)]

    def _dhcp(self, talk):
        talk.extras = _without_ah(talk.extras)
        ports = (68, 67) if talk.version == 4 else (546, 547)
        source, target = ports[:: self._chance.choice((1, -1))]
        talk.ports = (source + self._chance.choice((0, 0, 0, -1, 2)), target)
        if talk.version == 4 and self._chance.random() < 0.5:
            source = talk.ends[0]._replace(address='0.0.0.0')
            target = talk.ends[1]._replace(address='255.255.255.255')
            talk.ends, talk.lane = (source, target), 0
            return [talk.udp()] if talk.is_guests else []
        return self._udp(talk)

    def _discovery(self, talk):
        if talk.version == 4:
            return []
        chance, (source, target) = self._chance, talk.ends
        source = source._replace(address=chance.choice(('::', source.address)))
        group = chance.choice(('ff02::1', 'ff05::2', target.address))
        talk.ends = (source, target._replace(address=group))
        kind = chance.choice((130, 131, 132, 133, 134, 135, 136, 143))
        if kind == 134:
            talk.extras = _without_ah(talk.extras)
        return [talk.say(talk.icmp, frames.icmp(kind, data=bytes(16)))]

    def _not_ip(self, talk):
        kind = self._chance.choice((0x0806, 0x8035, 0x88B5))
        frame = frames.ethernet(talk.ends[0].mac, kind, bytes(46))
        return [talk.udp()._replace(frames=[frame])]

    def _tagged(self, talk):
        step = talk.udp()
        kind = self._chance.choice((0x8100, 0x88A8))
        frame = frames.tagged(step.frames[0], 100, kind)
        return [step._replace(frames=[frame])]


def _without_ah(extras):
    return [each for each in extras if each != frames.AH]


def damaged(chance, frame):
    data = bytearray(frame)
    for _ in range(chance.randint(1, 3)):
        reach = chance.choice((8, 28, 64, 120))
        at = chance.randrange(frames.ETHERNET, min(len(data), 14 + reach))
        data[at] = chance.choice(
            (chance.randrange(256), data[at] ^ 1 << chance.randrange(8), 0)
        )
    if chance.random() < 0.1:
        del data[chance.randrange(frames.ETHERNET + 1, len(data)) :]
    if chance.random() < 0.9:
        return frames.checksummed(bytes(data))
    return bytes(data)
