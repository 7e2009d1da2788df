# SPDX-License-Identifier: Apache-2.0
"""Hybrid ports, made in bulk, to fill a host. None is ever measured.

They have the devices and rows that a plug makes, but plugging hundreds one
by one would take the lab VM half an hour.
"""

from collections.abc import Iterable
from collections.abc import Mapping
import pathlib
import socket
import uuid

from os_vif_internalport.bench.lab.network import switch as switch_
from os_vif_internalport.bench.lab.sandbox import programs

MAC = 'fa:16:3e:00:00:01'
_BATCH = 50
_KERNEL_AGEING_CS = 30_000


def add(switch: switch_.Switch, kind: str, count: int) -> list[str]:
    """Add ports of one kind, ``internal`` or ``veth``. Return their ids."""
    port_ids = [str(uuid.uuid4()) for _ in range(count)]
    switch.vsctl(
        *('--may-exist', 'add-br', 'br-int', '--', 'set', 'Bridge', 'br-int'),
        f'datapath_type={switch.datapath_type}',
    )
    add_these(switch, kind, dict.fromkeys(port_ids, MAC), 1500)
    return port_ids


def add_these(
    switch: switch_.Switch,
    kind: str,
    macs: Mapping[str, str],
    mtu: int,
    *,
    is_quiet: bool = False,
) -> None:
    """Add the ports of these ids and MACs to ``br-int``, on VLAN 1.

    A plug's bridge has no ageing, so Linux sweeps it every 10 ms. No case can
    pause that, and a thousand such bridges fill the lab VM's CPU. Quiet
    bridges keep the kernel's ageing time.
    """
    ports = list(macs.items())
    ageing_cs = _KERNEL_AGEING_CS if is_quiet else 0
    for start in range(0, len(ports), _BATCH):
        batch = dict(ports[start : start + _BATCH])
        _add_batch(switch, kind, batch, mtu, ageing_cs)


def add_taps(switch: switch_.Switch, port_ids: Iterable[str]) -> None:
    """Make their taps ports of ``br-int``, and make those of absent guests."""
    present = {name for _, name in socket.if_nameindex()}
    taps = [f'tap{port_id}'[:14] for port_id in port_ids]
    if missing := [tap for tap in taps if tap not in present]:
        programs.ip(*(f'tuntap add {tap} mode tap' for tap in missing))
    if taps:
        rows = (f'-- add-port br-int {tap}' for tap in taps)
        switch.vsctl(*' '.join(rows).split())


def _add_batch(
    switch: switch_.Switch,
    kind: str,
    macs: Mapping[str, str],
    mtu: int,
    ageing_cs: int,
) -> None:
    make, rows, connect = [], [], []
    bridge = f'type bridge ageing_time {ageing_cs} mcast_snooping 0'
    for port_id, mac in macs.items():
        qbr, qvb, qvo = (f'{p}{port_id}'[:14] for p in ('qbr', 'qvb', 'qvo'))
        make += [f'link add {qbr} {bridge}']
        connect += [f'link set {qvb} master {qbr} up', f'link set {qbr} up']
        if kind == 'veth':
            make += [
                f'link add {qvb} mtu {mtu} type veth peer {qvo} mtu {mtu}'
            ]
            connect += [f'link set {qvo} up']
            rows += _rows(port_id, mac, qvo, 'type=""')
        else:
            columns = f'type=internal mtu_request={mtu}'
            rows += _rows(port_id, mac, qvb, columns)
    programs.ip(*make)
    switch.vsctl(*rows)
    for setting, value in (
        ('ipv6/conf/q*/disable_ipv6', '1'),
        ('ipv4/conf/q*/arp_ignore', '1'),
        ('ipv4/conf/q*/arp_announce', '2'),
    ):
        for path in pathlib.Path('/proc/sys/net').glob(setting):
            path.write_text(value)
    programs.ip(*connect)


def _rows(port_id: str, mac: str, name: str, columns: str) -> list[str]:
    return (
        f'-- add-port br-int {name} tag=1 qos=@{name} '
        f'-- --id=@{name} create QoS type=linux-noop '
        f'external_ids:id={port_id} '
        f'-- set Interface {name} {columns} external_ids:iface-id={port_id} '
        'external_ids:iface-status=active '
        f'external_ids:attached-mac="{mac}" '
        f'external_ids:vm-uuid={port_id}'
    ).split()
