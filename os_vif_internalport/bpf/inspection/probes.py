# SPDX-License-Identifier: Apache-2.0
"""Proves a port by packets: the attached program must do as its rules say.

The packets aim at a rule, or just miss it. More go to ports that the lookups
have, which shows one that no rule accounts for. Of many, each run samples.
"""

from __future__ import annotations

import collections
from collections.abc import Iterator
import ipaddress
import random

from os_vif_internalport import names
from os_vif_internalport.bpf import hooks
from os_vif_internalport.bpf import layout
from os_vif_internalport.bpf.inspection import asking
from os_vif_internalport.bpf.inspection import attached
from os_vif_internalport.bpf.inspection import reading as reading_
from os_vif_internalport.bpf.policy import compiler
from os_vif_internalport.bpf.policy import tries
from os_vif_internalport.contract import insight
from os_vif_internalport.contract import protocols
from os_vif_internalport.contract import query

Direction = query.Direction
Verdict = layout.Verdict

_STRANGERS = {
    4: ipaddress.ip_address('198.51.100.254'),
    6: ipaddress.ip_address('2001:db8:ffff::fe'),
}
_FOREIGN_MAC = b'\2\0\0\0\0\2'
_DHCP_REPLY = {4: (67, 68), 6: (547, 546)}
_SSH = 22
# In IPv6 the program looks behind these, so no rule for one is ever met.
_EXTENSIONS = (43, 44, 60)
# Each packet is read against all rules, so a port with many gets fewer.
_SAMPLE_TIMES_RULES = 20_000
_LEAST_SAMPLE = 2


def flaws(live: attached.Attached) -> dict[str, str]:
    """Return one for each port that has any."""
    prober = _Prober(live)
    found = {p: prober.flaw(p, slot) for p, slot in live.maps.ids().items()}
    return {port: flaw for port, flaw in found.items() if flaw}


class _Prober:
    def __init__(self, live: attached.Attached) -> None:
        self._any, self._maps = live, live.maps
        self._library = reading_.Library(live.maps)
        self._programs: dict[tuple[int, ...], attached.Attached] = {}
        self._tried: set[int] = set()
        self._services = collections.defaultdict(list)
        for policy, service in tries.services(live.maps):
            self._services[policy].append(service)

    def flaw(self, port_id: str, slot: int) -> str | None:
        reading, live = reading_.Reading(self._library, slot), self._any
        if reading.port.id.decode() != port_id:
            return None
        qvb = hooks.devices(names.short_id(port_id)).qvb
        if ids := attached.program_ids(qvb) if qvb else None:
            if tuple(ids) not in self._programs:
                self._programs[tuple(ids)] = attached.Attached(ids)
            live = self._programs[tuple(ids)]
            if reading.port.qvb != qvb and self._is_unchanged(reading):
                return 'its maps name another device, so it passes nothing'
        for packet in dict.fromkeys(self._packets(reading)):
            if live.judge(slot, packet) != _expected(reading, packet):
                # The agent may have changed a group or the port meanwhile.
                self._library.is_member.cache_clear()
                found = live.judge(slot, packet)
                expected = _expected(reading, packet)
                if found != expected and self._is_unchanged(reading):
                    return _words(packet, found, expected)
        return None

    def _is_unchanged(self, reading: reading_.Reading) -> bool:
        return bytes(self._maps.port(reading.slot)) == bytes(reading.port)

    def _packets(self, reading: reading_.Reading) -> Iterator[reading_.Packet]:
        for version, stranger in _STRANGERS.items():
            outward = _plain(reading, Direction.EGRESS, version)
            source, destination = _DHCP_REPLY[version]
            yield outward
            yield outward._replace(guest=stranger - 1)
            yield outward._replace(mac=_FOREIGN_MAC)
            yield outward._replace(
                protocol=protocols.UDP,
                source_port=source,
                destination_port=destination,
            )
            yield _plain(reading, Direction.INGRESS, version)
        for packet in self._for_new_policies(reading):
            is_odd = packet.remote.version == 6 and (
                packet.protocol in _EXTENSIONS
            )
            if not (packet.is_special or is_odd):
                yield packet

    def _for_new_policies(
        self, reading: reading_.Reading
    ) -> Iterator[reading_.Packet]:
        """Ports share a policy's very lookups, so one port proves them."""
        policies = {*tries.policies_in(self._maps, reading.port.policies)}
        policies -= self._tried
        self._tried |= policies
        rules = [r for p in policies for r in self._library.policy(p).values()]
        services = [
            service
            for policy in policies
            for service in self._services[policy]
            if service.direction < layout.PORTLESS
        ]
        most = max(
            _SAMPLE_TIMES_RULES // (len(reading.rules) + 50), _LEAST_SAMPLE
        )
        for rule in random.sample(rules, min(most, len(rules))):
            yield from self._round(reading, rule)
        for service in random.sample(services, min(most, len(services))):
            yield _at(reading, service)

    def _round(
        self, reading: reading_.Reading, rule: insight.Rule
    ) -> Iterator[reading_.Packet]:
        """Yield a packet that it allows, and some that it just does not."""
        packet = _plain(reading, rule.direction, rule.version)
        remote = rule.remote and rule.remote.network_address
        if rule.remote_group_id:
            remote = self._library.a_member(rule.remote_group_id, rule.version)
        first, last = rule.ports or (_SSH, _SSH)
        fitting = packet._replace(
            protocol=rule.protocol or packet.protocol,
            remote=remote or packet.remote,
            guest=rule.local.network_address if rule.local else packet.guest,
            source_port=(rule.source_ports or [packet.source_port])[0],
            destination_port=first,
        )
        yield fitting._replace(remote=packet.remote)
        for port in (first, last, first - 1, last + 1):
            yield fitting._replace(destination_port=port % 0x10000)


def _expected(reading: reading_.Reading, packet: reading_.Packet) -> Verdict:
    if reading.port.mode == layout.Mode.CLOSED:
        return Verdict.CLOSED
    if reading.port.mode == layout.Mode.OPEN:
        return Verdict.PASS
    if packet.direction is Direction.EGRESS:
        if not reading.may_send(packet):
            return Verdict.SPOOFED
        # The one such probe is a DHCP server's answer.
        if packet.is_special:
            return Verdict.SERVER
    return Verdict.PASS if reading.allowing(packet) else Verdict.NO_RULE


def _words(packet: reading_.Packet, found: Verdict, expected: Verdict) -> str:
    said = f'it {"drops" if found else "passes"} {asking.describe(packet)}'
    if found and expected:
        return f'{said} as {found.name.lower()}, not {expected.name.lower()}'
    return f'{said}, which its rules {"forbid" if expected else "allow"}'


def _plain(
    reading: reading_.Reading, direction: Direction, version: int
) -> reading_.Packet:
    mac, guest = reading.own(version)
    ends = (_STRANGERS[version], guest)
    return reading_.Packet(
        direction, protocols.TCP, *ends, query.SOURCE_PORT, _SSH, mac
    )


def _at(
    reading: reading_.Reading, service: compiler.Service
) -> reading_.Packet:
    direction = reading_.DIRECTIONS[service.direction]
    return _plain(reading, direction, service.version)._replace(
        protocol=service.protocol or protocols.TCP,
        destination_port=service.first_port,
    )
