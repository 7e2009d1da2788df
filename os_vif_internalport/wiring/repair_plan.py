# SPDX-License-Identifier: Apache-2.0
"""The steps that mend a port from what the host knows of it, without a VIF."""

from os_vif_internalport.wiring import identity
from os_vif_internalport.wiring import observed
from os_vif_internalport.wiring import plan
from os_vif_internalport.wiring import steps


def wire(now: observed.Observed) -> list[steps.Step]:
    """Plan nothing for a port that is going, changing, or of unknown owner.

    An unplug removes the row first, and a conversion leaves a note first.
    """
    wanted = now.as_wanted()
    if wanted is None or now.is_orphan or now.conflicts or now.converting_to:
        return []
    return plan.wire(now, wanted)


def is_only_recreated(now: observed.Observed) -> bool:
    """Whether all that is amiss is what OVS forgets with its datapath."""
    if not (now.internal and now.bridge):
        return False
    needed = plan.bring_up(now.port.qvb, now.internal, into=now)
    todo = wire(now)
    return bool(todo) and todo == [*needed]


def can_refilter(now: observed.Observed) -> bool:
    """The agent would take a trunk apart, and passes over an unbound port."""
    return now.is_bound and not now.port.is_trunk_parent


def refilter(
    now: observed.Observed, agent_timeout_s: float
) -> list[steps.Step]:
    """Have Neutron's agent write the port's rules anew."""
    port = now.port
    assert now.row, 'An orphan has no rules to restore'
    return [
        steps.guard(),
        steps.await_agent(port, now.row, agent_timeout_s),
        remind(now),
        steps.await_rules(port, agent_timeout_s),
    ]


def remind(now: observed.Observed) -> steps.Step:
    """Have Neutron's agent handle the port as if it were new."""
    wanted = now.as_wanted()
    assert wanted, 'An orphan is no concern of the agent'
    return steps.renew_row(now.port, wanted.row(wanted.kind_if_new))


def set_orphan_down(now: observed.Observed) -> list[steps.Step]:
    devices = (now.internal, *(now.pair or ()), now.bridge)
    return [steps.set_down(each.name) for each in devices if each and each.up]


def remove_orphan(
    now: observed.Observed, link_type: identity.Kind
) -> list[steps.Step]:
    # Without a row the id is only partial, so no note of its kind may be left.
    return plan.unplug(now, link_type if now.rows else now.kind or link_type)
