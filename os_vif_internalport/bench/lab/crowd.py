# SPDX-License-Identifier: Apache-2.0
"""Idle hybrid ports, made in bulk, to fill a host. None is ever measured.

They have the devices and rows that a plug makes, but plugging hundreds one
by one would take the lab VM half an hour.
"""

import pathlib
import uuid

from os_vif_internalport.bench.lab import programs
from os_vif_internalport.bench.lab import switch as switch_

MAC = 'fa:16:3e:00:00:01'
_BATCH = 50


def add(switch: switch_.Switch, kind: str, count: int) -> list[str]:
    """Add ports of one kind, ``internal`` or ``veth``. Return their ids."""
    port_ids = [str(uuid.uuid4()) for _ in range(count)]
    switch.vsctl(
        *('--may-exist', 'add-br', 'br-int', '--', 'set', 'Bridge', 'br-int'),
        f'datapath_type={switch.datapath_type}',
    )
    for start in range(0, count, _BATCH):
        _add_batch(switch, kind, port_ids[start : start + _BATCH])
    return port_ids


def _add_batch(switch: switch_.Switch, kind: str, port_ids: list[str]) -> None:
    make, rows, connect = [], [], []
    for port_id in port_ids:
        qbr, qvb, qvo = (f'{p}{port_id}'[:14] for p in ('qbr', 'qvb', 'qvo'))
        make += [f'link add {qbr} type bridge ageing_time 0 mcast_snooping 0']
        connect += [f'link set {qvb} master {qbr} up', f'link set {qbr} up']
        if kind == 'veth':
            make += [f'link add {qvb} type veth peer name {qvo}']
            connect += [f'link set {qvo} up']
            rows += _rows(port_id, qvo, 'type=""')
        else:
            rows += _rows(port_id, qvb, 'type=internal mtu_request=1500')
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


def _rows(port_id: str, name: str, columns: str) -> list[str]:
    return (
        f'-- add-port br-int {name} tag=1 qos=@{name} '
        f'-- --id=@{name} create QoS type=linux-noop '
        f'external_ids:id={port_id} '
        f'-- set Interface {name} {columns} external_ids:iface-id={port_id} '
        'external_ids:iface-status=active '
        f'external_ids:attached-mac="{MAC}" '
        f'external_ids:vm-uuid={port_id}'
    ).split()
