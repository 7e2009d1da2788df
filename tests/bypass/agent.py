# SPDX-License-Identifier: Apache-2.0
"""A host's firewall, in a process that can be paused and killed."""

import multiprocessing
import os
import signal
import traceback

from pyroute2 import netns

from os_vif_internalport.bpf import attachment
from os_vif_internalport.bpf import firewall
from os_vif_internalport.bpf import programs
from os_vif_internalport.bpf.bypass import watch

FORK = multiprocessing.get_context('fork')


class Agent:
    def __init__(self, namespace, ovsdb, reach, prepare=None):
        self._pipe, theirs = FORK.Pipe()
        settings = reach and watch.Settings(reach, ovsdb)
        self._process = FORK.Process(
            target=_run,
            args=(theirs, namespace, settings, prepare),
            daemon=True,
        )
        self._process.start()
        theirs.close()

    def apply(self, filters):
        self._pipe.send(filters)
        if failure := self._pipe.recv():
            raise AssertionError(failure)

    def pause(self):
        os.kill(self._process.pid, signal.SIGSTOP)

    def resume(self):
        os.kill(self._process.pid, signal.SIGCONT)

    def kill(self):
        self._process.kill()
        self._process.join()


def with_object(path):
    """For ``prepare``."""
    return lambda: setattr(programs, 'BYPASS_OBJECT', path)


def _run(pipe, namespace, settings, prepare):
    netns.setns(namespace)
    attachment.TAP_SETTLES_S = 0
    if prepare:
        prepare()
    running = firewall.Firewall(1 << 16, bypass=settings)
    while True:
        filters = pipe.recv()
        try:
            running.apply(filters, taken_up=filters)
        except Exception:
            pipe.send(traceback.format_exc())
        else:
            pipe.send(None)
