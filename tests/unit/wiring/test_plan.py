# SPDX-License-Identifier: Apache-2.0
"""What holds for the plan from every state that a host can be in."""

import hypothesis
from hypothesis import strategies as st
import testtools

from os_vif_internalport.host import notes
from os_vif_internalport.host import rows
from os_vif_internalport.kernel import links
from os_vif_internalport.wiring import identity
from os_vif_internalport.wiring import observed
from os_vif_internalport.wiring import plan
from os_vif_internalport.wiring import wanted

PORT = identity.Identity('1', '1', 'qbr1', 'br-int')
INDEXES = {'qbr1': 1, 'qvb1': 2, 'qvo1': 3}

seeded = hypothesis.settings(
    derandomize=True, database=None, deadline=None, max_examples=150
)


def link(name, kind, peer=None):
    return st.builds(
        links.Link,
        name=st.just(name),
        index=st.just(INDEXES[name]),
        kind=st.just(kind),
        mtu=st.sampled_from([1000, 1500]),
        master_index=st.sampled_from([None, 1, 9]),
        peer_index=st.just(INDEXES.get(peer)),
    )


def row(name, type_):
    return st.builds(
        rows.Row,
        name=st.just(name),
        type=st.just(type_),
        external_ids=st.just({'iface-id': '1', 'attached-mac': 'm'}),
        bridge=st.sampled_from(['br-int', 'br-other']),
        datapath_type=st.just('system'),
    )


def some(*strategies):
    return st.tuples(*(st.none() | each for each in strategies)).map(
        lambda drawn: [each for each in drawn if each]
    )


states = st.builds(
    lambda found_rows, bridge, link: observed.classify(
        PORT,
        found_rows,
        {each.name: each for each in (*bridge, *link)},
        notes.Notes(),
    ),
    some(row('qvb1', 'internal'), row('qvo1', 'system')),
    some(link('qbr1', 'bridge')),
    some(link('qvb1', 'openvswitch'))
    | st.tuples(link('qvb1', 'veth', 'qvo1'), link('qvo1', 'veth', 'qvb1')),
).filter(lambda now: not now.conflicts)

kinds = st.sampled_from(identity.Kind)


def plug(now, kind):
    want = wanted.Wanted(PORT, 'm', 'vm', 1500, 'system', kind, False, None)
    return [step.text for step in plan.plug(now, want)]


class PlanTest(testtools.TestCase):
    @seeded
    @hypothesis.given(states, kinds)
    def test_no_device_comes_up_before_it_is_isolated_and_enslaved(
        self, now, kind
    ):
        todo = plug(now, kind)
        qvb = now.veth[0] if now.veth else now.internal
        for name, was in (('qbr1', now.bridge), ('qvb1', qvb)):
            if f'set {name} up' not in todo:
                continue
            before = todo[: todo.index(f'set {name} up')]
            if not (was and was.isolated):
                self.assertIn(
                    f'turn off IPv6 and ARP answers on {name}', before
                )
            if name == 'qvb1' and not (was and was.master_index == 1):
                self.assertIn('put qvb1 in qbr1', before)

    @seeded
    @hypothesis.given(states)
    def test_link_type_matters_only_to_a_port_that_is_new(self, now):
        hypothesis.assume(now.rows)
        self.assertEqual(*(plug(now, kind) for kind in identity.Kind))

    @seeded
    @hypothesis.given(states, kinds)
    def test_a_plug_hides_a_row_from_the_agent_before_removing_it(
        self, now, kind
    ):
        todo = plug(now, kind)
        for name in ('qvb1', 'qvo1'):
            if (removal := f'remove {name} from Open vSwitch') in todo:
                self.assertEqual(
                    f"hide {name} from Neutron's agent",
                    todo[todo.index(removal) - 1],
                )

    @seeded
    @hypothesis.given(states, kinds)
    def test_an_unplug_starts_with_the_row_and_ends_with_the_bridge(
        self, now, kind
    ):
        todo = [step.text for step in plan.unplug(now, kind)]
        if now.rows:
            self.assertEqual('remove the port from Open vSwitch', todo[0])
        if now.bridge:
            self.assertEqual('delete qbr1', todo[-1])
