# SPDX-License-Identifier: Apache-2.0
import collections

import testtools

from os_vif_internalport.bpf.driver.log import shares


class SharesTest(testtools.TestCase):
    def play(self, offers, limits=None):
        """For a minute, each owner offers so many items ten times a second."""
        shared, released = shares.Shares(0.1), collections.Counter()
        shared.limits = limits or shared.limits
        for tick in range(600):
            for owner, count in offers.items():
                shared.offer(owner, [owner] * count(tick))
            released.update(shared.release(tick / 10))
        return released

    def test_floods_share_evenly_what_the_quiet_leave(self):
        floods = dict.fromkeys(range(30), lambda tick: 64)
        found = self.play({**floods, 'quiet': lambda t: 20 * (t % 100 == 0)})
        self.assertEqual(120, found.pop('quiet'))
        self.assertLessEqual(max(found.values()) - min(found.values()), 1)
        self.assertAlmostEqual(6000, 120 + sum(found.values()), delta=100)

    def test_one_owner_may_have_all_of_a_high_rate(self):
        found = self.play({'one': lambda t: 64}, shares.Limits(1000, 25))
        self.assertEqual(600 * 64, found['one'])

    def test_a_long_silence_earns_no_more_than_the_burst(self):
        floods = dict.fromkeys(range(9), lambda tick: 64 * (tick == 599))
        self.assertAlmostEqual(35, sum(self.play(floods).values()), delta=1)
