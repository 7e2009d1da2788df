# SPDX-License-Identifier: Apache-2.0
"""What we show Neutron's agent. How that takes it is tested in the cloud."""

from concurrent import futures

from os_vif_internalport import conf
from os_vif_internalport.host import agent
from os_vif_internalport.operate import skipped
from os_vif_internalport.wiring import repair_plan
from os_vif_internalport.wiring import survey
from tests import compute_host

PROBE = 'qvp-watcher'


class SkippedTest(compute_host.TestCase):
    def setUp(self):
        super().setUp()
        self.target = self.port().plug()
        self.host = conf.read().host()
        [self.now] = survey.survey(self.host)

    def ids_of(self, name):
        return {r['_uuid'] for r in self.table('Port') if r['name'] == name}

    def assertReplaced(self, name, old_ids):
        self.assertTrue(self.ids_of(name) - old_ids)

    def test_a_row_that_is_added_again_is_never_without_its_ofport(self):
        name = self.target.qvb
        old_ids, ofport = self.ids_of(name), self.now.row.ofport
        index = compute_host.links()[name]['ifindex']
        with futures.ThreadPoolExecutor(1) as pool:
            with compute_host.paused(self.switch.vswitchd):
                step = repair_plan.remind(self.now)
                taking = pool.submit(step.take, self.host)
                self.eventually(self.assertReplaced, name, old_ids)
                self.assertEqual(ofport, self.row('Interface', name)['ofport'])
            taking.result()
        self.assertWired(self.target)
        self.assertEqual(index, compute_host.links()[name]['ifindex'])
        self.assertEqual(ofport, self.row('Interface', name)['ofport'])

    def test_a_probe_that_gets_no_answer_is_added_again(self):
        def answer():
            self.switch.vsctl('--if-exists', 'set', 'Port', PROBE, 'tag=4095')
            self.assertTrue(waiting.done())

        self.patch(agent, '_ADD_AGAIN_S', 1)
        with futures.ThreadPoolExecutor(1) as pool:
            waiting = pool.submit(
                agent.catch_up, self.host.ovsdb, self.now.row, PROBE, 'id', 120
            )
            self.eventually(self.assertReplaced, PROBE, set())
            self.eventually(self.assertReplaced, PROBE, self.ids_of(PROBE))
            self.eventually(answer)
            waiting.result()
        self.assertEqual(set(), self.ids_of(PROBE))

    def test_the_probe_of_a_killed_watcher_is_removed(self):
        self.switch.vsctl(
            *('add-port', 'br-int', PROBE),
            *('--', 'set', 'Interface', PROBE, 'type=internal'),
        )
        skipped.Reminder(self.host, self.fail, lambda: False).run()
        self.assertEqual(set(), self.ids_of(PROBE))

    def test_without_an_agent_it_asks_nobody_and_comes_back_later(self):
        self.patch(skipped, '_GRACE_S', 0)
        before = self.table('Port')
        reminder = skipped.Reminder(self.host, self.fail, lambda: False)
        reminder.run()
        self.assertEqual(before, self.table('Port'))
        self.assertLess(reminder.due_at, float('inf'))
