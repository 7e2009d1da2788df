# SPDX-License-Identifier: Apache-2.0
"""Ways for a test to enter the lab, and to see what it left."""

import contextlib
import functools
import os
import pathlib
import subprocess
import sys
import time

LAB = (sys.executable, '-m', 'os_vif_internalport.bench.lab')
NATIVE = (*LAB, '--datapath', 'userspace')
# A shell's background job ignores Ctrl-C, and its children inherit that.
INTERRUPTIBLE = ('env', '--default-signal=INT')


def run(*argv, **options):
    return subprocess.run(
        argv, capture_output=True, text=True, timeout=600, **options
    )


def inside(test):
    """Run this one test again in a fresh lab, and adopt its verdict."""

    @functools.wraps(test)
    def enter(self):
        if os.environ.get('LAB_TEST') == self.id():
            test(self)
            return
        done = run(
            *(*NATIVE, '--', sys.executable, '-m', 'testtools.run', self.id()),
            env=os.environ | {'LAB_TEST': self.id()},
        )
        self.assertEqual(0, done.returncode, done.stdout + done.stderr)

    return enter


def processes(marker):
    """Return the names of the processes whose environment has a marker."""
    names = []
    for process in pathlib.Path('/proc').glob('[0-9]*'):
        with contextlib.suppress(OSError):
            if marker.encode() in (process / 'environ').read_bytes():
                names.append((process / 'comm').read_text().strip())
    return names


def survivors(marker):
    """Return the marked processes that a minute's patience leaves."""
    for _ in range(600):
        if not processes(marker):
            break
        time.sleep(0.1)
    return processes(marker)


def host_state():
    return [
        run(*command.split()).stdout
        for command in (
            'ip -brief link',
            'ip netns',
            'iptables --list-rules',
            'sysctl net.bridge kernel.hostname',
            'findmnt',
        )
    ]
