# SPDX-License-Identifier: Apache-2.0
"""Keeps the lab's hosts apart: in namespaces, processes and CPU time."""

from collections.abc import Callable
from collections.abc import Iterator
from collections.abc import Sequence
import concurrent.futures
import contextlib
import ctypes
import importlib
import multiprocessing
import os
import pathlib
import signal
from typing import TypeVar

from os_vif_internalport.bench.lab.network import compute_host
from os_vif_internalport.bench.lab.sandbox import errors
from os_vif_internalport.bench.lab.sandbox import namespaces
from os_vif_internalport.bench.lab.sandbox import programs

_CLONE_NEWNS = 0x00020000
_CLONE_NEWNET = 0x40000000

_T = TypeVar('_T')


def furnish(
    namespace: str, name: str, build: Callable[[], _T], *, has_firewall: bool
) -> _T:
    """Call ``build`` in a network namespace, as that host's own process."""
    namespaces.require_inside()
    # os-vif and Neutron serve one host for the life of a process, so each
    # host gets a child. What they import is loaded once, before the fork.
    compute_host.load_plugins()
    if has_firewall:
        importlib.import_module(
            'os_vif_internalport.bench.lab.network.firewall'
        )
    fork = multiprocessing.get_context('fork')
    with concurrent.futures.ProcessPoolExecutor(1, fork) as child:
        return child.submit(
            _in_child, namespace, name, build, has_firewall
        ).result()


@contextlib.contextmanager
def awake(pids: Sequence[int]) -> Iterator[None]:
    """Let a fabric's daemons and guests run. At other times they pause."""
    for pid in pids:
        os.kill(pid, signal.SIGCONT)
    try:
        yield
    finally:
        # Even idle, they would take CPU time from the other fabrics.
        for pid in pids:
            os.kill(pid, signal.SIGSTOP)


@contextlib.contextmanager
def scheduling(*, is_tcp: bool) -> Iterator[None]:
    """Keep the two ends of a TCP stream from preempting each other.

    On one CPU they otherwise settle, by chance, into one of two rhythms that
    are 15% apart. UDP's receiver must preempt, or it would lose packets.
    """
    before = os.sched_getscheduler(0), os.sched_getparam(0)
    if is_tcp:
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    try:
        yield
    finally:
        os.sched_setscheduler(0, *before)


def _in_child(
    namespace: str, name: str, build: Callable[[], _T], has_firewall: bool
) -> _T:
    try:
        _enter(namespace)
        for knob in pathlib.Path('/proc/sys/net/bridge').glob('*-nf-call-*'):
            knob.write_text(str(int(has_firewall)))
        return build()
    except Exception as error:
        # OpenStack's exceptions do not all survive the trip to the parent.
        raise errors.LabError(f'cannot build {name}: {error}') from None


def _enter(namespace: str) -> None:
    # os.setns and os.unshare arrive with Python 3.12.
    libc = ctypes.CDLL(None, use_errno=True)
    with pathlib.Path('/run/netns', namespace).open() as handle:
        failed = libc.setns(handle.fileno(), _CLONE_NEWNET)
    if failed or libc.unshare(_CLONE_NEWNS):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    for kind, target in (
        ('sysfs', '/sys'),
        ('tmpfs', compute_host.SWITCH_DIRECTORY),
    ):
        programs.run('mount', '-n', '-t', kind, kind, target)
