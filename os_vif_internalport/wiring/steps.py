# SPDX-License-Identifier: Apache-2.0
"""The changes that we make to a host, each with the words for it.

A step is one system call or one transaction, or is harmless when half done.
"""

from __future__ import annotations

from collections.abc import Callable
from collections.abc import Iterable
import dataclasses
from typing import Any

from oslo_log import log as logging

from os_vif_internalport import exception
from os_vif_internalport import waiting
from os_vif_internalport.contract import verdict
from os_vif_internalport.host import agent
from os_vif_internalport.host import host as host_
from os_vif_internalport.host import isolation
from os_vif_internalport.host import notes
from os_vif_internalport.host import ovsdb
from os_vif_internalport.host import rows
from os_vif_internalport.kernel import devices
from os_vif_internalport.kernel import links
from os_vif_internalport.wiring import identity

LOG = logging.getLogger(__name__)

_POLL_S = 0.2


@dataclasses.dataclass(frozen=True)
class Step:
    #: In the imperative: "set qvb1234 up".
    text: str
    action: Callable[[host_.Host], object]
    #: After it, a running guest's packets may get through.
    connects: bool = False

    def take(self, host: host_.Host) -> None:
        try:
            self.action(host)
        except OSError as error:
            raise exception.HostError(
                f'could not {self.text}: {error.strerror}'
            ) from error


@dataclasses.dataclass(frozen=True)
class _Call:
    """Unlike a closure, it equals another that does the same."""

    function: Callable[..., None]
    arguments: tuple[Any, ...]

    def __call__(self, host: host_.Host) -> None:
        self.function(*self.arguments)


def take(
    host: host_.Host, port: identity.Identity, todo: Iterable[Step]
) -> None:
    for step in todo:
        LOG.debug('Port %s: %s', port.port_id, step.text)
        step.take(host)


def _kernel(text: str, call: Callable[..., None], *args: Any) -> Step:
    return Step(text, _Call(call, args))


def _connecting(step: Step) -> Step:
    return dataclasses.replace(step, connects=True)


def add_bridge(name: str) -> Step:
    return _kernel(f'make the bridge {name}', devices.add_bridge, name)


def configure_bridge(name: str) -> Step:
    text = f'turn off ageing, STP and snooping on {name}'
    return _kernel(text, devices.configure_bridge, name)


def add_veth(name: str, peer: str, mtu: int, group: int = 0) -> Step:
    text = f'make the veth pair {name} and {peer}'
    return _kernel(text, devices.add_veth, name, peer, mtu, group)


def isolate(name: str) -> Step:
    text = f'turn off IPv6 and ARP answers on {name}'
    return _kernel(text, devices.isolate, name)


def enslave(name: str, bridge: str) -> Step:
    text = f'put {name} in {bridge}'
    return _connecting(_kernel(text, devices.enslave, name, bridge))


def set_up(name: str) -> Step:
    return _connecting(_kernel(f'set {name} up', devices.set_up, name, True))


def once_filtered(step: Step, qvb: str, timeout_s: float) -> Step:
    """Have a step wait until the firewall has taken up a port's new device."""

    def action(host: host_.Host) -> None:
        host.firewall.await_device(qvb, host.patience_s(qvb, timeout_s))
        step.action(host)

    return dataclasses.replace(step, action=action)


def set_down(name: str) -> Step:
    return _kernel(f'set {name} down', devices.set_up, name, False)


def set_mtu(name: str, mtu: int) -> Step:
    text = f'set the MTU of {name} to {mtu}'
    return _kernel(text, devices.set_mtu, name, mtu)


def rename(name: str, new_name: str) -> Step:
    text = f'rename {name} to {new_name}'
    return _kernel(text, devices.rename, name, new_name)


def delete(link: links.Link) -> Step:
    return _kernel(
        f'delete {link.name}', devices.delete, link.name, link.index
    )


def add_row(port: identity.Identity, row: rows.NewRow) -> Step:
    def change(api: ovsdb.Api, txn: Any) -> None:
        rows.add(api, txn, row)
        notes.note_kind(api, port.port_id, None)

    text = f'add {row.name} to {row.bridge}'
    return _connecting(_checked(text, port, row, change))


def update_row(port: identity.Identity, row: rows.NewRow) -> Step:
    text = f'update {row.name} on {row.bridge}'
    return _checked(text, port, row, lambda api, txn: rows.update(api, row))


def replace_row(
    port: identity.Identity, old_name: str, row: rows.NewRow
) -> Step:
    return _checked(
        f'replace {old_name} with {row.name} on {row.bridge}',
        port,
        row,
        lambda api, txn: rows.replace(api, txn, old_name, row),
    )


def renew_row(port: identity.Identity, row: rows.NewRow) -> Step:
    def change(api: ovsdb.Api, txn: Any) -> None:
        ofport = api.lookup('Interface', row.name).ofport
        rows.replace(api, txn, row.name, row)
        # The device keeps its number. The agent would skip the row if it
        # looked before ovs-vswitchd has said so.
        api.named('Interface', row.name).ofport = ofport

    text = f"add {row.name} again, so that Neutron's agent takes it up anew"
    return _checked(text, port, row, change)


def disown_row(name: str) -> Step:
    return _bookkeeping(
        f"hide {name} from Neutron's agent",
        lambda api: rows.disown(api, name),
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
        notes.note_kind(api, port.port_id, note)
        notes.note_kept_kind(api, port.port_id, None)

    return _transaction('remove the port from Open vSwitch', change)


def keep_kind(port: identity.Identity, kind: identity.Kind | None) -> Step:
    return _bookkeeping(
        f'note that its link is {kind or "of the usual kind"}',
        lambda api: notes.note_kept_kind(api, port.port_id, kind),
    )


def remove_qos(names: list[str], *, and_limits: bool = False) -> Step:
    def change(api: ovsdb.Api) -> None:
        rows.remove_qos(api, names)
        if and_limits:
            rows.remove_limits(api, names)

    return _bookkeeping(f'remove the QoS of {" and ".join(names)}', change)


def remove_trunk_bridge(name: str) -> Step:
    return _transaction(
        f'remove {name}, unless another port uses it',
        lambda api, txn: rows.remove_bridge_if_unused(api, txn, name),
    )


def begin_conversion(
    port: identity.Identity, kind: identity.Kind, mac: str
) -> Step:
    return _bookkeeping(
        f'note that a conversion to {kind} is under way',
        lambda api: notes.note_conversion(api, port.port_id, kind, mac),
    )


def end_conversion(
    port: identity.Identity, kept: identity.Kind | None = None
) -> Step:
    def change(api: ovsdb.Api) -> None:
        notes.forget(api, notes.Topic.CONVERT, port.port_id)
        notes.note_kept_kind(api, port.port_id, kept)

    return _bookkeeping('note that no conversion is under way', change)


def guard() -> Step:
    return Step(
        'guard the host: drop the packets of a port without rules',
        lambda host: host.firewall.guard(),
    )


def isolate_the_host() -> Step:
    return _kernel('isolate the host from a loose qvb', isolation.load)


def await_agent(
    port: identity.Identity, beside: rows.Row, timeout_s: float
) -> Step:
    return Step(
        "wait until Neutron's agent has caught up",
        lambda host: agent.catch_up(
            host.ovsdb,
            beside,
            port.probe,
            port.probe_id,
            host.patience_s(port.qvb, timeout_s),
        ),
    )


def await_rules(port: identity.Identity, timeout_s: float) -> Step:
    def action(host: host_.Host) -> None:
        def judged() -> verdict.Verdict:
            return host.firewall.read().judge(port.in_firewall)

        wait_s = host.patience_s(port.qvb, timeout_s)
        if not waiting.until(lambda: judged().is_sound, wait_s, _POLL_S):
            cause = judged().reason or "Neutron's agent wrote no rules for it"
            raise exception.Timeout(
                f'{port.tap} was not filtered within {wait_s:g} s: {cause}'
            )

    return Step(f'wait until {port.tap} has its firewall rules', action)


def _bookkeeping(text: str, change: Callable[[ovsdb.Api], None]) -> Step:
    return Step(
        text, lambda host: host.ovsdb.tidy(lambda api, txn: change(api))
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
