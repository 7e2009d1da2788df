# SPDX-License-Identifier: Apache-2.0
"""The steps that change the kind of a running guest's link.

Neutron's agent deletes a port's firewall rules when it sees the port's row
go, even if another row has come in its place. So we hide the old row from it
first. The host's guard closes the port if they go all the same.

A conversion that was cut short is only ever rolled forward.
"""

from collections.abc import Iterator
import dataclasses

from os_vif_internalport.host import rows
from os_vif_internalport.wiring import identity
from os_vif_internalport.wiring import observed
from os_vif_internalport.wiring import plan
from os_vif_internalport.wiring import steps
from os_vif_internalport.wiring import wanted as wanted_


def convert(
    now: observed.Observed,
    wanted: wanted_.Wanted,
    link_type: identity.Kind,
    agent_timeout_s: float,
    has_qos: bool = True,
) -> list[steps.Step]:
    """Plan a conversion to ``wanted.kind_if_new``, or the rest of one."""
    port, kind = now.port, wanted.kind_if_new
    [(old_kind, old_row)] = now.rows.items()
    row = wanted.row(kind)
    other_name = port.qvo if kind is identity.Kind.INTERNAL else port.qvb
    catch_up = steps.await_agent(port, old_row, agent_timeout_s)

    # If the agent had yet to see an earlier removal of the row, as in a hard
    # reboot, it would no longer find the row back, and delete the rules.
    todo = [catch_up]
    if not now.converting_to:
        todo.append(steps.begin_conversion(port, kind, wanted.mac))
    todo.append(steps.guard())

    if kind is identity.Kind.INTERNAL:
        todo.append(steps.isolate_the_host())
        swap, connect = _to_internal(now, row)
    else:
        swap, connect = _to_veth(now, row, wanted.mtu)
    connect[-1:] = [
        steps.once_filtered(step, port.qvb, agent_timeout_s)
        for step in connect[-1:]
    ]
    if old_kind is not kind:
        todo += swap
    # While a port was hidden, a restarted agent may have given its VLAN to
    # another network. Then the link stays down until the port is bound again.
    is_late = bool(now.converting_to) and not now.is_connected
    # It gets its name at once, as the BPF firewall finds it by that.
    todo += connect[:-1] if is_late else connect

    # The agent keeps the old name for the port's QoS, until it sees the port
    # come back under one and the same name. That also restores lost rules.
    # But it then reports the port DOWN, and l2pop stops other hosts' traffic.
    todo.append(catch_up)
    if has_qos or now.converting_to:
        todo += [steps.renew_row(port, row), catch_up]
    todo.append(steps.await_rules(port, agent_timeout_s))
    if is_late:
        todo += connect[-1:]
    if kind is identity.Kind.INTERNAL and now.pair:
        spare = dataclasses.replace(now.pair[0], name=port.spare)
        todo.append(steps.delete(spare))
    todo.append(steps.remove_qos([other_name], and_limits=True))
    todo.append(
        steps.end_conversion(port, None if kind is link_type else kind)
    )
    return todo


def _to_internal(
    now: observed.Observed, row: rows.NewRow
) -> tuple[list[steps.Step], list[steps.Step]]:
    port = now.port
    swap = []
    if now.veth:
        # Deleting the pair takes long, and would cost the row its ofport.
        swap += [steps.set_down(port.qvb), steps.rename(port.qvb, port.spare)]
    swap += _swap_rows(port, port.qvo, row)
    return swap, list(plan.bring_up(port.qvb, now.internal, into=now))


def _to_veth(
    now: observed.Observed, row: rows.NewRow, mtu: int
) -> tuple[list[steps.Step], list[steps.Step]]:
    port = now.port
    swap = []
    if not now.pair:
        swap.append(steps.add_veth(port.spare, port.qvo, mtu))
    swap += plan.bring_up(port.qvo, now.pair[1] if now.pair else None)
    swap += [
        steps.isolate(port.spare),
        steps.enslave(port.spare, port.linux_bridge),
    ]
    swap += [steps.set_down(port.qvb), *_swap_rows(port, port.qvb, row)]
    connect = [] if now.veth else [steps.rename(port.spare, port.qvb)]
    return swap, [*connect, steps.set_up(port.qvb)]


def _swap_rows(
    port: identity.Identity, old_name: str, row: rows.NewRow
) -> Iterator[steps.Step]:
    yield steps.disown_row(old_name)
    yield steps.replace_row(port, old_name, row)
