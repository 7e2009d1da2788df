# SPDX-License-Identifier: Apache-2.0
"""The changes that we make to a host, each with the words for it.

A step is one system call or one transaction, or is harmless when half done.
"""

from collections.abc import Callable
import dataclasses
from typing import Any

from os_vif_internalport import exception
from os_vif_internalport.host import host as host_
from os_vif_internalport.host import links
from os_vif_internalport.host import notes
from os_vif_internalport.host import ovsdb
from os_vif_internalport.host import privileged
from os_vif_internalport.host import rows
from os_vif_internalport.wiring import identity


@dataclasses.dataclass(frozen=True)
class Step:
    #: In the imperative: "set qvb1234 up".
    text: str
    action: Callable[[host_.Host], None]

    def take(self, host: host_.Host) -> None:
        try:
            self.action(host)
        except OSError as error:
            raise exception.HostError(
                f'could not {self.text}: {error.strerror}'
            ) from error


def _kernel(text: str, call: Callable[..., None], *args: Any) -> Step:
    return Step(text, lambda host: call(*args))


def add_bridge(name: str) -> Step:
    return _kernel(f'make the bridge {name}', privileged.add_bridge, name)


def configure_bridge(name: str) -> Step:
    text = f'turn off ageing, STP and snooping on {name}'
    return _kernel(text, privileged.configure_bridge, name)


def add_veth(name: str, peer: str, mtu: int) -> Step:
    text = f'make the veth pair {name} and {peer}'
    return _kernel(text, privileged.add_veth, name, peer, mtu)


def silence(name: str) -> Step:
    text = f'turn off IPv6 and ARP answers on {name}'
    return _kernel(text, privileged.silence, name)


def enslave(name: str, bridge: str) -> Step:
    return _kernel(f'put {name} in {bridge}', privileged.enslave, name, bridge)


def set_up(name: str) -> Step:
    return _kernel(f'set {name} up', privileged.set_up, name, True)


def set_down(name: str) -> Step:
    return _kernel(f'set {name} down', privileged.set_up, name, False)


def set_mtu(name: str, mtu: int) -> Step:
    text = f'set the MTU of {name} to {mtu}'
    return _kernel(text, privileged.set_mtu, name, mtu)


def delete(link: links.Link) -> Step:
    return _kernel(f'delete {link.name}', privileged.delete, link.index)


def add_row(port: identity.Identity, row: rows.NewRow) -> Step:
    def change(api: ovsdb.Api, txn: Any) -> None:
        rows.add(api, txn, row)
        notes.write(api, port.port_id, None)

    return _checked(f'add {row.name} to {row.bridge}', port, row, change)


def update_row(port: identity.Identity, row: rows.NewRow) -> Step:
    text = f'update {row.name} on {row.bridge}'
    return _checked(text, port, row, lambda api, txn: rows.update(api, row))


def disown_row(name: str) -> Step:
    return _transaction(
        f"hide {name} from Neutron's agent",
        lambda api, txn: rows.disown(api, name),
    )


def remove_row(name: str) -> Step:
    return _transaction(
        f'remove {name} from Open vSwitch',
        lambda api, txn: rows.remove(api, txn, name),
    )


def remove_port(
    port: identity.Identity, names: list[str], note: identity.Kind | None
) -> Step:
    def change(api: ovsdb.Api, txn: Any) -> None:
        for name in names:
            rows.remove(api, txn, name)
        notes.write(api, port.port_id, note)

    return _transaction('remove the port from Open vSwitch', change)


def remove_qos(names: list[str]) -> Step:
    return Step(
        f'remove the QoS row of {" and ".join(names)}',
        lambda host: host.ovsdb.tidy(
            lambda api, txn: rows.remove_qos(api, names)
        ),
    )


def remove_trunk_bridge(name: str) -> Step:
    return _transaction(
        f'remove {name}, unless another port uses it',
        lambda api, txn: rows.remove_bridge_if_unused(api, txn, name),
    )


def _transaction(text: str, change: Callable[[ovsdb.Api, Any], None]) -> Step:
    return Step(text, lambda host: host.ovsdb.write(change))


def _checked(
    text: str,
    port: identity.Identity,
    row: rows.NewRow,
    change: Callable[[ovsdb.Api, Any], None],
) -> Step:
    """A transaction, and a look at what ovs-vswitchd made of it.

    OVSDB gladly stores a row for which no device can be made.
    """

    def action(host: host_.Host) -> None:
        host.ovsdb.write(change)
        found = host.ovsdb.read(
            lambda api: rows.read(api, [row.name], port.iface_id)
        )
        made = next((each for each in found if each.name == row.name), None)
        if made is None or not made.has_device:
            raise exception.HostError(
                f'Open vSwitch could not attach {row.name}: {_why(made)}'
            )

    return Step(text, action)


def _why(row: rows.Row | None) -> str:
    if row is None:
        return 'another program removed it'
    if row.error:
        return row.error
    cause = f'{row.bridge} has no working {row.datapath_type} datapath'
    if row.datapath_type == 'system':
        return f'{cause} (has this kernel the openvswitch module?)'
    return cause
