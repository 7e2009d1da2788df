# SPDX-License-Identifier: Apache-2.0
"""A fabric, built in namespaces of its own and ready to be measured.

Each has its own switch, conntrack table and firewall, so that what one
fabric needs costs the others nothing.
"""

from collections.abc import Iterator
import concurrent.futures
import contextlib
import ctypes
import dataclasses
import importlib
import multiprocessing
import os
import pathlib
import signal

from os_vif_internalport.bench.lab import compute_host
from os_vif_internalport.bench.lab import errors
from os_vif_internalport.bench.lab import fabrics
from os_vif_internalport.bench.lab import guest
from os_vif_internalport.bench.lab import namespaces
from os_vif_internalport.bench.lab import programs
from os_vif_internalport.bench.results import model
from os_vif_internalport.bench.scenario import local
from os_vif_internalport.bench.scenario import testbed
from os_vif_internalport.bench.traffic import probe

_CLONE_NEWNS = 0x00020000
_CLONE_NEWNET = 0x40000000


@dataclasses.dataclass(frozen=True)
class Rig:
    name: str
    host: local.LocalEndpoint
    #: A guest of another host, if there is a tunnel.
    far: local.LocalEndpoint
    guests: tuple[guest.Guest, ...]
    offloads: tuple[model.Offload, ...]
    vswitchd_pid: int | None

    @property
    def namespace(self) -> str:
        """The network namespace that holds the bridges."""
        return _namespace(self.name)

    def measure(self, cell: model.Cell, seconds: float) -> float:
        with self.awake(), scheduling_for(cell.measure):
            self.check(cell.path)
            return probe.measure(cell.measure, *self.ends(cell.path), seconds)

    def ends(self, path: str) -> tuple[testbed.Endpoint, testbed.Endpoint]:
        first, second = self.guests
        senders = {
            fabrics.HOST_TO_VM: self.host,
            fabrics.TUNNEL_TO_VM: self.far,
        }
        return senders.get(path, first), second

    def check(self, path: str) -> None:
        """Make sure that the path works, which also warms its caches."""
        client, server = self.ends(path)
        ping = ('ping', '-nq', '-c3', '-i0.1', '-w30', server.address)
        done = client.run(ping, timeout_s=600)
        if done.status:
            raise errors.LabError(
                f'{self.name} carries no traffic {path}: {done.output.strip()}'
            )

    @contextlib.contextmanager
    def awake(self) -> Iterator[None]:
        """Let the switch's daemon run. At other times it is paused."""
        self._signal_vswitchd(signal.SIGCONT)
        try:
            yield
        finally:
            # Even idle, it would take CPU time from the other fabrics.
            self._signal_vswitchd(signal.SIGSTOP)

    def _signal_vswitchd(self, number: signal.Signals) -> None:
        if self.vswitchd_pid:
            os.kill(self.vswitchd_pid, number)


def build(fabric: fabrics.Fabric) -> Rig:
    """Build a fabric that lasts as long as the lab, and check its paths."""
    namespaces.require_inside()
    # os-vif and Neutron serve one host for the life of a process, so each
    # fabric gets a child. What they import is loaded once, before the fork.
    compute_host.load_plugins()
    if fabric.firewall:
        importlib.import_module('os_vif_internalport.bench.lab.firewall')
    programs.ip(f'netns add {_namespace(fabric.name)}')
    fork = multiprocessing.get_context('fork')
    with concurrent.futures.ProcessPoolExecutor(1, fork) as child:
        rig = child.submit(_build_in_child, fabric).result()
    with rig.awake():
        # The userspace datapath drops what a veth sends into a tunnel.
        is_kernel = namespaces.datapath_type() == 'system'
        for path in fabric.paths:
            if path == fabrics.TUNNEL_TO_VM and not is_kernel:
                continue
            rig.check(path)
    return rig


@contextlib.contextmanager
def scheduling_for(measure: model.Measure) -> Iterator[None]:
    """Keep the two ends of a TCP stream from preempting each other.

    On one CPU they otherwise settle, by chance, into one of two rhythms that
    are 15% apart. UDP's receiver must preempt, or it would lose packets.
    """
    before = os.sched_getscheduler(0), os.sched_getparam(0)
    if measure == model.TCP:
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    try:
        yield
    finally:
        os.sched_setscheduler(0, *before)


def _namespace(name: str) -> str:
    return f'host-{name}'


def _build_in_child(fabric: fabrics.Fabric) -> Rig:
    try:
        _enter(_namespace(fabric.name))
        _filter_bridges(bool(fabric.firewall))
        host = compute_host.ComputeHost(_namespace(fabric.name))
        fabric.wire(host)
        if fabric.firewall:
            host.secure_guests(fabric.firewall, fabric.neighbours)
    except Exception as error:
        # OpenStack's exceptions do not all survive the trip to the parent.
        raise errors.LabError(f'cannot build {fabric.name}: {error}') from None
    return Rig(
        name=fabric.name,
        host=local.LocalEndpoint(
            compute_host.ADDRESS, ('ip', 'netns', 'exec', host.namespace)
        ),
        far=local.LocalEndpoint(
            compute_host.FAR_ADDRESS,
            ('ip', 'netns', 'exec', str(host.far_namespace)),
        ),
        guests=host.guests,
        offloads=tuple(host.offloads(fabric.name)),
        vswitchd_pid=host.vswitchd_pid,
    )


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


def _filter_bridges(enabled: bool) -> None:
    for knob in pathlib.Path('/proc/sys/net/bridge').glob('bridge-nf-call-*'):
        knob.write_text(str(int(enabled)))
