# SPDX-License-Identifier: Apache-2.0
import subprocess
import sys
import uuid

import testtools

from os_vif_internalport import exception
from os_vif_internalport.host import locks

HOLD = """
import sys
from os_vif_internalport.host import locks
with locks.hold(sys.argv[1], 1):
    print('held', flush=True)
    sys.stdin.read()
"""


class LockTest(testtools.TestCase):
    def can_take(self, name):
        try:
            with locks.hold(name, 0.05):
                return True
        except exception.Timeout:
            return False

    def test_another_process_holds_one_lock_until_it_is_killed(self):
        name = uuid.uuid4().hex
        with subprocess.Popen(
            [sys.executable, '-W', 'ignore', '-c', HOLD, name],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        ) as holder:
            self.assertEqual(b'held\n', holder.stdout.readline())
            self.assertFalse(self.can_take(name))
            self.assertTrue(self.can_take(f'{name}-other'))
            holder.kill()
        self.assertTrue(self.can_take(name))
