# SPDX-License-Identifier: Apache-2.0
"""Has ``bpf_hybrid`` filter one port, in a namespace of its own."""

from __future__ import annotations

from collections.abc import Iterator
import contextlib
import select
import socket
import struct
import subprocess
import tempfile
import time
from typing import NamedTuple

from neutron.agent import firewall
from oslo_concurrency import lockutils

from os_vif_internalport.bpf.driver import conntrack_helpers
from os_vif_internalport.kernel import namespaces
from os_vif_internalport.neutron import standalone

_ID = '00000000-0000-4000-8000-000000000000'
_ID = _ID[:11]
_DEVICES = f"""
link add qbr{_ID} up type bridge
link add tap{_ID} up master qbr{_ID} type veth peer name guest
link add qvb{_ID} up master qbr{_ID} type veth peer name qvo{_ID}
link set guest up
link set qvo{_ID} up
"""
_ALLOWED, _FORBIDDEN = 5001, 5002
_IPV4 = 0x0800
_RESEND_S = 0.2
_PATIENCE_S = 15


class _End(NamedTuple):
    device: str
    mac: str
    address: str


_GUEST = _End('guest', 'fa:16:3e:00:00:01', '192.0.2.1')
_PEER = _End(f'qvo{_ID}', 'fa:16:3e:00:00:02', '192.0.2.2')


def objections() -> list[str]:
    """Return what is wrong. This thread stays in the namespace."""
    found = []
    try:
        if settings := conntrack_helpers.in_use():
            found.append(
                'FTP, TFTP and the like would stop working for guests, as '
                f'conntrack helpers are in use: {"; ".join(settings)}'
            )
    except PermissionError:
        raise OSError("cannot read the host's rules. Be root") from None
    except OSError as error:
        found.append(f'the rules of this host cannot be read: {error}')
    namespaces.leave_the_host()
    with tempfile.TemporaryDirectory() as folder:
        lockutils.set_defaults(folder)
        return [*found, *_filter_a_port()]


def _filter_a_port() -> Iterator[str]:
    made = subprocess.run(
        ['ip', '-batch', '-'], input=_DEVICES, capture_output=True, text=True
    )
    if made.returncode:
        cause = ' '.join(made.stderr.split())
        yield f'the kernel makes no hybrid port: {cause}'
        return
    # Whatever is raised here would be raised in the agent.
    try:
        standalone.work_without_agent()
        driver = firewall.load_firewall_driver_class('bpf_hybrid')()
    except Exception as error:
        yield f'the agent would not start: {error}'
        return
    try:
        _give_rules(driver)
    except Exception as error:
        yield f'the agent would bind no port: {error!r}'
        return
    for direction, source, sink in (
        ('ingress', _PEER, _GUEST),
        ('egress', _GUEST, _PEER),
    ):
        passed = _passing_ports(source, sink)
        if _FORBIDDEN in passed:
            yield f'a packet passes that no {direction} rule allows'
        elif _ALLOWED not in passed:
            yield f'a packet is dropped that an {direction} rule allows'


def _give_rules(driver: firewall.FirewallDriver) -> None:
    rules = [
        {
            'direction': direction,
            'ethertype': 'IPv4',
            'protocol': 'udp',
            'port_range_min': _ALLOWED,
            'port_range_max': _ALLOWED,
            'remote_group_id': _ID,
        }
        for direction in ('ingress', 'egress')
    ]
    members = {'IPv4': [(_PEER.address, None)]}
    port = {
        'device': _ID,
        'device_owner': 'compute:nova',
        'network_id': _ID,
        'mac_address': _GUEST.mac,
        'fixed_ips': [_GUEST.address],
        'security_groups': [_ID],
        'security_group_source_groups': [_ID],
    }
    with driver.defer_apply():
        driver.update_security_group_rules(_ID, rules)
        driver.update_security_group_members(_ID, members)
        driver.prepare_port_filter(port)


def _passing_ports(source: _End, sink: _End) -> set[int]:
    """Send to both until the allowed one, which is sent last, has arrived."""
    ports = {_frame(source, sink, p): p for p in (_FORBIDDEN, _ALLOWED)}
    arrived = set()
    deadline = time.monotonic() + _PATIENCE_S
    with _open(source) as sender, _open(sink) as receiver:
        # A bridge takes up to a second to notice that a link is up.
        while _ALLOWED not in arrived and time.monotonic() < deadline:
            for frame in ports:
                # A veth tells its sender of a frame that its peer drops.
                with contextlib.suppress(OSError):
                    sender.send(frame)
            while select.select([receiver], [], [], _RESEND_S)[0]:
                if port := ports.get(receiver.recv(2048)):
                    arrived.add(port)
    return arrived


def _open(end: _End) -> socket.socket:
    opened = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
    opened.bind((end.device, _IPV4))
    return opened


def _frame(source: _End, sink: _End, port: int) -> bytes:
    macs = bytes.fromhex((sink.mac + source.mac).replace(':', ''))
    addresses = b''.join(socket.inet_aton(e.address) for e in (source, sink))
    udp = struct.pack('!4H', 40000, port, 8, 0)
    start = struct.pack('!BxH4xBB', 0x45, 28, 64, socket.IPPROTO_UDP)
    checksum = -int.from_bytes(start + addresses, 'big') % 0xFFFF
    ip = start + struct.pack('!H', checksum) + addresses
    return macs + struct.pack('!H', _IPV4) + ip + udp
