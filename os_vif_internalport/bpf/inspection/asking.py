# SPDX-License-Identifier: Apache-2.0
"""Has the attached program judge one packet, and says by which rule."""

from __future__ import annotations

from collections.abc import Iterator

from os_vif_internalport import names
from os_vif_internalport.bpf import layout
from os_vif_internalport.bpf import table
from os_vif_internalport.bpf.inspection import attached
from os_vif_internalport.bpf.inspection import reading as reading_
from os_vif_internalport.contract import insight
from os_vif_internalport.contract import protocols
from os_vif_internalport.contract import query
from os_vif_internalport.contract import wording

Miss = reading_.Miss
Verdict = layout.Verdict

#: By the IP version and the type of an answer.
_QUERIES = {(4, 0): 8, (4, 14): 13, (4, 16): 15, (4, 18): 17}
_QUERIES |= {(6, 129): 128, (6, 140): 139}
_MOST_NAMED = 3
_WORDS = {
    Verdict.CLOSED: 'the port is closed: see "internalport status"',
    Verdict.SERVER: 'the guest poses as a DHCP server or a router',
    Verdict.MALFORMED: 'it is no whole packet of that protocol',
}


def ask(port: names.Port, asked: query.Question) -> query.Explanation:
    live = attached.Attached(attached.on_any_port())
    slot = live.maps.ports()[port.tap.removeprefix('tap')]
    reading = reading_.Reading(reading_.Library(live.maps), slot)
    packet = judged = _packet(reading, asked)
    found = live.judge(slot, packet)
    is_stateful = reading.port.mode == layout.Mode.STATEFUL
    is_known = asked.is_established and is_stateful
    path = []
    if asked.is_established and reading.port.mode == layout.Mode.STATELESS:
        path.append('its groups are stateless, so no connection helps it')
    if is_known and found is Verdict.NO_RULE:
        opening = _opening(packet)
        if opening and not live.judge(slot, opening):
            path.append(f'it answers {describe(opening)}')
            judged, found = opening, Verdict.PASS
        else:
            path.append(
                'a connection lasts only while a rule allows it, and none '
                'does in either direction'
            )
    rules = [] if found else reading.allowing(judged)
    path += _reasons(reading, judged, found, rules)
    fate = query.Fate.DROPPED if found else query.Fate.PASSED
    needs_room = is_stateful and not (found or is_known)
    if needs_room and (full := table.full_because(live.maps, slot)):
        fate = query.Fate.UNKNOWN
        path.append(
            f'but {full}, so a new one is refused unless one that is not '
            'established can make room: see "internalport drops"'
        )
    return query.Explanation(
        fate,
        describe(packet),
        tuple(path),
        wording.rule(rules[0]) if rules else f'the BPF program on {port.qvb}',
    )


def describe(packet: reading_.Packet) -> str:
    ends = [str(packet.remote), str(packet.guest)]
    if packet.direction is query.Direction.EGRESS:
        ends.reverse()
    if packet.protocol not in protocols.WITH_PORTS:
        return f'{_service(packet)} from {ends[0]} to {ends[1]}'
    return (
        f'{protocols.protocol_name(packet.protocol)} from {ends[0]} port '
        f'{packet.source_port} to {ends[1]} port {packet.destination_port}'
    )


def _packet(
    reading: reading_.Reading, asked: query.Question
) -> reading_.Packet:
    version = asked.remote.version
    mac, guest = reading.own(version)
    if asked.guest:
        guest = asked.guest
        mac = next((m for m, its in reading.sources if guest in its), mac)
    if asked.guest_mac is not None:
        mac = asked.guest_mac.to_bytes(6, 'big')
    numbers = (0, 0)
    if asked.protocol == protocols.ICMP[version]:
        echo = protocols.ECHO_REQUEST[version]
        kind = echo if asked.icmp_type is None else asked.icmp_type
        numbers = (0, kind << 8 | asked.icmp_code)
    elif asked.protocol in protocols.WITH_PORTS:
        numbers = (asked.source_port, asked.destination_port)
    return reading_.Packet(
        asked.direction, asked.protocol, asked.remote, guest, *numbers, mac
    )


def _opening(answer: reading_.Packet) -> reading_.Packet | None:
    """Return the first packet of a connection that the other party opened."""
    version = answer.remote.version
    numbers = (answer.destination_port, answer.source_port)
    if answer.protocol == protocols.ICMP[version]:
        kind, code = divmod(answer.destination_port, 256)
        if (version, kind) not in _QUERIES:
            return None
        numbers = (0, _QUERIES[version, kind] << 8 | code)
    [direction] = set(query.Direction) - {answer.direction}
    return answer._replace(
        direction=direction,
        source_port=numbers[0],
        destination_port=numbers[1],
    )


def _reasons(
    reading: reading_.Reading,
    packet: reading_.Packet,
    found: Verdict,
    rules: list[insight.Rule],
) -> Iterator[str]:
    if found is Verdict.NO_RULE:
        yield _nearest_miss(reading, packet)
    elif found is Verdict.SPOOFED:
        own = [
            f'{network} at {mac.hex(":")}'
            for mac, network in reading.sources
            if network.version == packet.guest.version
        ]
        yield (
            f"{packet.guest} at {packet.mac.hex(':')} is not the port's "
            f'source: it may send only from {_listed(own)}'
        )
    elif found:
        yield _WORDS[found]
    elif reading.port.mode == layout.Mode.OPEN:
        yield 'the port has no port security'
    elif rules:
        for rule in rules[:_MOST_NAMED]:
            yield f'the rule {wording.rule(rule)} allows it'
        if more := len(rules[_MOST_NAMED:]):
            yield f'so do {more} more'
    elif packet.is_special:
        yield 'every port allows DHCP, neighbour discovery and ICMPv6 outwards'
    else:
        yield 'no stored rule allows it: see "internalport check"'


def _nearest_miss(reading: reading_.Reading, packet: reading_.Packet) -> str:
    service, remote = _service(packet), packet.remote
    # Those that Neutron gives the port itself would only distract.
    near = [
        (rule, missed)
        for rule, missed in reading.misses(packet)
        if rule.group_id and missed != {Miss.PROTOCOL}
    ]
    to = 'to' if packet.direction is query.Direction.INGRESS else 'towards'
    if shut := [rule for rule, missed in near if missed == {Miss.REMOTE}]:
        parties = list(dict.fromkeys(map(wording.party, shut)))
        but = 'is none of them'
        if len(parties) == 1:
            but = 'is not one' if shut[0].remote_group_id else 'is outside it'
        return (
            f'{service} is open only {to} {_listed(parties)}, and {remote} '
            f'{but}'
        )
    kind = f'{packet.direction.value} rule for IPv{remote.version}'
    if not near:
        return f'no {kind} allows {protocols.protocol_name(packet.protocol)}'

    def distance(each: tuple[insight.Rule, set[Miss]]) -> tuple[int, int]:
        first, last = each[0].ports or (0, 0xFFFF)
        port = packet.destination_port
        return len(each[1]), max(first - port, port - last, 0)

    nearest, _ = min(near, key=distance)
    return (
        f'no {kind} opens {service} {to} {remote}. The nearest is '
        + wording.rule(nearest)
    )


def _service(packet: reading_.Packet) -> str:
    icmp, port = protocols.ICMP[packet.remote.version], packet.destination_port
    has_number = packet.protocol in (icmp, *protocols.WITH_PORTS)
    return wording.service(
        packet.protocol, (port, port) if has_number else None
    )


def _listed(items: list[str]) -> str:
    more = len(items[_MOST_NAMED:])
    return ' or '.join(items[:_MOST_NAMED] + [f'{more} more'] * bool(more))
