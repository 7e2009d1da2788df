# SPDX-License-Identifier: Apache-2.0
"""A port's lock, and the presence of our driver, which rests on the same."""

from concurrent import futures
import errno
import os
import re
import select
import signal
import socket
import subprocess
import sys
import time
import types

from os_vif_internalport import conf
from os_vif_internalport import exception
from os_vif_internalport import firewall
from os_vif_internalport.host import agent
from os_vif_internalport.host import host
from os_vif_internalport.host import presence
from os_vif_internalport.kernel import locks
from os_vif_internalport.kernel import nflog
from os_vif_internalport.kernel import nftables
from os_vif_internalport.operate import convert
from os_vif_internalport.wiring import identity
from os_vif_internalport.wiring import steps
from os_vif_internalport.wiring import survey
from tests import compute_host
from tests.operate import commands

NAME = 'qvb01234567-89'

# As nova-compute: only its daemon keeps any privilege.
SERVICE = f"""
import os, subprocess, sys
from oslo_privsep import priv_context
from os_vif_internalport.host import presence
from os_vif_internalport.kernel import locks, privileged
privileged.context.start(priv_context.Method.FORK)
os.setuid(65534)
with locks.hold({NAME!r}, 60), presence.announce(presence.DRIVER):
    child = subprocess.Popen(['cat'], close_fds=False)
    print('held', flush=True)
    child.wait()
"""

# It takes the names that earlier releases locked, and tries our way too.
LOCAL_USER = """
import os, socket, sys
from os_vif_internalport import exception
from os_vif_internalport.host import presence
from os_vif_internalport.kernel import locks, privileged
privileged.context.set_client_mode(False)
os.setuid(65534)
kept = []
for name in (sys.argv[1], 'guard', presence.DRIVER[0]):
    kept.append(socket.socket(socket.AF_UNIX))
    kept[-1].bind(f'\\0os-vif-internalport/{name}')
    try:
        kept.append(locks.hold(name, 0))
        kept[-1].__enter__()
    except exception.HostError as error:
        refusal = error
print(refusal, flush=True)
sys.stdin.read()
"""


def is_free(name):
    try:
        with locks.hold(name, 0):
            return True
    except exception.Busy:
        return False


class LockTest(compute_host.TestCase):
    def start(self, script, *args, within=()):
        """Return the process, and the first line that it prints."""
        process = self.enterContext(
            subprocess.Popen(
                [*within, sys.executable, '-W', 'ignore', '-c', script, *args],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
            )
        )
        return process, process.stdout.readline().strip()

    def start_service(self, within=()):
        service, said = self.start(SERVICE, within=within)
        self.assertEqual('held', said)
        return service

    def daemon_of(self, service):
        found = compute_host.run('pgrep', '--oldest', f'-P{service.pid}')
        return types.SimpleNamespace(pid=int(found))

    def assertHeld(self, is_held):
        self.assertEqual(is_held, NAME in locks.held())
        self.assertEqual(is_held, not is_free(NAME))
        self.assertEqual(is_held, presence.is_present(presence.DRIVER))

    def test_it_dies_with_its_holder_whatever_outlives_that(self):
        service = self.start_service()
        self.assertHeld(True)
        self.assertTrue(is_free('qvb01234567-8a'))
        busy = self.assertRaises(exception.Busy, locks.hold(NAME, 1).__enter__)
        [find] = re.findall('"(.*)"', str(busy))
        found = subprocess.run(find, shell=True, capture_output=True).stdout
        self.assertRegex(found.decode(), rf'^/proc/{service.pid}/fd/\d+\n$')

        with compute_host.paused(self.daemon_of(service)):
            service.kill()
            service.wait()
            self.assertHeld(False)

    def test_it_outlives_its_holders_daemon(self):
        daemon = self.daemon_of(self.start_service())
        exit_of_daemon = os.pidfd_open(daemon.pid)
        self.addCleanup(os.close, exit_of_daemon)
        os.kill(daemon.pid, signal.SIGKILL)
        self.assertTrue(select.select([exit_of_daemon], [], [], 60)[0])
        self.assertHeld(True)

    def test_it_excludes_a_container_that_shares_only_the_network(self):
        private = 'mount -t tmpfs none /run; mount -t tmpfs none /tmp'
        self.start_service(
            within=(
                *('unshare', '--fork', '--pid', '--mount-proc', '--ipc'),
                *('--uts', 'sh', '-ec', f'{private}; exec "$@"', 'sh'),
            )
        )
        self.assertHeld(True)

    def test_a_local_user_can_neither_stall_a_plug_nor_fake_the_driver(self):
        self.patch(host, '_MIN_LOCK_WAIT_S', 0)
        self.configure(ovs_vsctl_timeout=30)
        port = self.port()
        _, said = self.start(LOCAL_USER, port.qvb)
        self.assertEqual(
            'could not take a lock: Operation not permitted', said
        )
        self.assertWired(port.plug())
        self.assertTrue(is_free('guard'))
        self.assertFalse(presence.is_present(presence.DRIVER))

    def test_threads_hold_it_one_at_a_time(self):
        inside, seen = [], []

        def visit(number):
            with locks.hold(NAME, 120):
                inside.append(number)
                time.sleep(0.002)
                seen.append(len(inside))
                inside.remove(number)

        with futures.ThreadPoolExecutor(6) as pool:
            list(pool.map(visit, range(120)))
        self.assertEqual([1] * 120, seen)

    def test_the_driver_is_present_until_its_last_process_has_gone(self):
        with presence.announce(presence.DRIVER):
            self.start_service().kill()
            self.eventually(lambda: self.assertTrue(is_free(NAME)))
            self.assertTrue(presence.is_present(presence.DRIVER))
        self.assertHeld(False)

    def test_it_changes_neither_nftables_nor_ovsdb(self):
        def state():
            [root] = self.table('Open_vSwitch')
            return nftables.generation(), root['next_cfg'], self.notes()

        before = state()
        self.assertTrue(is_free(NAME))
        self.assertEqual(before, state())

    def test_the_daemon_gives_away_no_other_programs_group(self):
        error = self.assertRaises(OSError, nflog.claim, 32)
        self.assertEqual(errno.EPERM, error.errno)

    def test_no_stranger_can_slip_its_own_socket_to_a_taker(self):
        send_claim = nflog._send_claim

        def after_a_stranger(group, inbox_name):
            with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as stranger:
                self.assertRaises(
                    PermissionError, stranger.sendto, b'.', inbox_name
                )
            return send_claim(group, inbox_name)

        self.patch(nflog, '_send_claim', after_a_stranger)
        self.assertTrue(is_free(NAME))


class PatienceTest(commands.TestCase):
    """However long its waits may be, a conversion ends before an unplug's."""

    def setUp(self):
        super().setUp()
        self.configure(ovs_vsctl_timeout=30)
        self.patch(host, '_MIN_LOCK_WAIT_S', 40)
        self.patch(host, '_LAST_STEPS_S', 39)
        self.target = self.bound_port()
        self.host = conf.read().host()
        [self.now] = survey.survey(self.host)

    def assertUnplugOutlasts(self, work):
        with futures.ThreadPoolExecutor(1) as pool:
            working = pool.submit(work)
            while self.target.qvb not in locks.held() and not working.done():
                time.sleep(0.01)
            self.target.unplug()
        self.assertNothingLeft()
        return working.exception()

    def convert(self):
        converter = convert.Converter(
            self.host, conf.read(), identity.Kind.VETH, agent_timeout_s=60
        )
        converter.convert(self.now.port)

    def test_a_wait_for_the_agent(self):
        error = self.assertUnplugOutlasts(self.convert)
        self.assertIsInstance(error.__cause__, exception.AgentSilent)

    def test_a_wait_for_the_bpf_program(self):
        def never(self, qvb, timeout_s):
            time.sleep(timeout_s)
            raise exception.Timeout('no program')

        self.patch(agent, 'catch_up', lambda *args: None)
        self.patch(firewall.Firewall, 'await_device', never)
        error = self.assertUnplugOutlasts(self.convert)
        self.assertEqual('no program', str(error))

    def test_a_wait_for_rules(self):
        def wait():
            with self.host.lock(self.target.qvb):
                steps.await_rules(self.now.port, 60).take(self.host)

        self.firewall.driver.remove_port_filter({'device': self.target.id})
        error = self.assertUnplugOutlasts(wait)
        self.assertIsInstance(error, exception.Timeout)
