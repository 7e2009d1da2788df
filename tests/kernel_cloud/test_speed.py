# SPDX-License-Identifier: Apache-2.0
"""Tempest passes a port that has the gain, and fails one that lacks it."""

from tests.cloud import test_tempest

PATHS = ('router-to-vm', 'vm-to-vm')
TESTS = 'test_router_to_vm|test_vm_to_vm'

# After any command, every internal port is without its offloads.
CRIPPLE = """
cloud-internalport "$@" || exit
for port in $(ip -brief link show type openvswitch | grep -o '^qvb[^ ]*'); do
    ethtool --features "$port" tx off sg off tso off gso off >/dev/null 2>&1
done
exit 0
"""


class SpeedTest(test_tempest.TempestTestCase):
    def test_the_internal_port_has_the_gain(self):
        self.assertIn('Passed: 2', self.tempest(TESTS, 0))
        for path in PATHS:
            verdicts = self.verdicts(path)
            for baseline, minimum in (('veth', 0.7), ('veth-no-offloads', 3)):
                self.assertRegex(
                    verdicts,
                    rf'passed: in tcp, {path}, .* of {baseline} \(.*'
                    rf'the minimum is {minimum}\b',
                )

    def test_without_its_offloads_it_is_too_slow(self):
        # So wide a gap takes few rounds.
        few = {'rounds_per_look': 5, 'max_rounds': 5}
        said = self.tempest(TESTS, 1, command=self.script(CRIPPLE), **few)
        self.assertIn('Failed: 2', said)
        for path in PATHS:
            self.assertRegex(
                self.verdicts(path), r'too slow: .* of veth-no-offloads \('
            )
