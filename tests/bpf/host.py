# SPDX-License-Identifier: Apache-2.0
"""A network namespace with hybrid ports, and an agent that can be killed.

A veth stands for each tap. Frames go into the far end of the tap or of qvb,
and are looked for at the far end of the other.
"""

import concurrent.futures
import contextlib
import os
import pathlib
import shutil
import subprocess
import sys
import time
from typing import NamedTuple
import uuid

import fixtures
from pyroute2 import netns

from os_vif_internalport.bench.lab.sandbox import namespaces
from os_vif_internalport.bench.lab.sandbox import programs
from os_vif_internalport.bpf import hooks
from os_vif_internalport.bpf import maps
from os_vif_internalport.bpf import programs as bpf_programs
from os_vif_internalport.bpf import table
from tests import wire
from tests.bpf import agent
from tests.bpf import frames

STOCK, BPF = 'iptables_hybrid', 'bpf_hybrid'
FULL = bool(os.environ.get('INTERNALPORT_TEST_FULL'))
PATIENCE_S = 120
LANES = (0, 1)
AgentError = agent.AgentError


class Step(NamedTuple):
    """One packet, in one frame or in fragments."""

    port_id: str
    is_from_guest: bool
    frames: list


class Host(fixtures.Fixture):
    def __init__(self, filters_bridges=True):
        self._filters_bridges = filters_bridges

    def _setUp(self):
        namespaces.require_inside()
        self.name, self._ends, self.agent = str(uuid.uuid4()), {}, None
        #: For each subport, the parent and the VLAN id that its steps take.
        self.tags = {}
        programs.ip(f'netns add {self.name}')
        self.addCleanup(netns.remove, self.name)
        self.addCleanup(wire.close, self._ends.values())
        self.addCleanup(self.kill_agent)
        with self.inside():
            net = pathlib.Path('/proc/sys/net')
            (net / 'ipv6/conf/default/addr_gen_mode').write_text('1')
            for each in net.glob('bridge/bridge-nf-call-ip*'):
                each.write_text(str(int(self._filters_bridges)))
            # The contract lets this check of stock's go.
            for each in net.glob('netfilter/nf_conntrack_checksum'):
                each.write_text('0')

    @contextlib.contextmanager
    def inside(self):
        netns.pushns(self.name)
        try:
            yield
        finally:
            netns.popns()

    def run(self, command):
        with self.inside():
            return programs.run(*command.split())

    def plug(self, port_id):
        with self.inside():
            wire.add_bridge(port_id[:11])
        for prefix in ('tap', 'qvb'):
            self.make_anew(port_id, prefix)

    def unplug(self, port_id):
        for prefix in ('tap', 'qvb', 'qbr'):
            self.run(f'ip link del {prefix}{port_id[:11]}')
        for key in [key for key in self._ends if key[0] == port_id]:
            self._ends.pop(key).close()

    def make_anew(self, port_id, prefix, group=0):
        if (port_id, prefix, 0) in self._ends:
            self.run(f'ip link del {prefix}{port_id[:11]}')
        with self.inside():
            far = wire.add_veth(prefix, port_id[:11], group)
            for lane in LANES:
                if old := self._ends.get((port_id, prefix, lane)):
                    old.close()
                self._ends[port_id, prefix, lane] = wire.End(far, lane)

    def start_agent(
        self, driver, cloud=None, bpf_object=None, prepare=None, **options
    ):
        def set_up():
            bpf_programs.OBJECT = bpf_object or bpf_programs.OBJECT
            return prepare and prepare()

        self.kill_agent()
        self._driver = driver
        self.agent = agent.Agent(driver, self.name, set_up, **options)
        self.agent.wait()
        if cloud:
            self.follow(cloud)

    def kill_agent(self):
        if self.agent:
            self.agent.kill()
            self.agent = None

    def follow(self, cloud):
        """Return when the agent's apply has."""
        plugged = [
            each
            for each in (*cloud.ports, *cloud.trusted)
            if each not in self.tags
        ]
        for port_id in plugged:
            if (port_id, 'tap', 0) not in self._ends:
                self.plug(port_id)
        self.agent.tell(cloud)
        self.agent.wait()
        if self._driver == BPF:
            self.await_shortcuts(plugged)

    def call(self, function):
        """Have the agent call it with its driver."""
        self.agent.tell(function)
        self.agent.wait()

    def end_heartbeat(self):
        """As the clock would, 8 s after the agent's death."""
        self.maps().beat(-1)
        self.run('nft flush set bridge internalport_bpf lease')

    def notices(self, port_id):
        with self.inside():
            qvb = hooks.devices(port_id[:11]).qvb
            found = hooks.attached(qvb, hooks.QVB[0]).notices
        return {each.name for each in found}

    def leave(self, *options):
        program = pathlib.Path(sys.executable).with_name('internalport')
        with self.inside():
            return subprocess.run(
                [program, 'leave', '--agent-config-file=/dev/null', *options],
                capture_output=True,
                text=True,
            )

    def await_shortcuts(self, port_ids):
        with self.inside():
            for port_id in port_ids:
                tap = hooks.devices(port_id[:11]).tap
                wait_for(lambda tap=tap: hooks.attached(tap, *hooks.TAP))

    def maps(self):
        with self.inside():
            return maps.Maps(next(hooks.programs()))

    def drops(self, port_id):
        found = self.maps()
        counts = found.report(found.ports()[port_id[:11]]).drops
        return {cause.name: count for cause, count in counts.items() if count}

    def empty_tables(self):
        found = self.maps()
        shares = table.Table(bpf_programs.Programs(found))
        for slot in found.ports().values():
            shares.close(slot)
            shares.open(slot)

    def send(self, *lanes):
        """Send each list of steps from a CPU of its own, at the same time.

        Return, for each list, how many frames of each step came through.
        """
        with concurrent.futures.ThreadPoolExecutor(len(lanes)) as threads:
            return list(threads.map(self._send, LANES, lanes))

    def passes(self, *steps):
        return [bool(count) for count in self.send(steps)[0]]

    def _send(self, lane, steps):
        # On one CPU, frames keep their order.
        cpus = sorted(os.sched_getaffinity(0))
        os.sched_setaffinity(0, [cpus[lane % len(cpus)]])
        counts = []
        for port_id, is_from_guest, sent in steps:
            if port_id in self.tags:
                port_id, vlan = self.tags[port_id]
                sent = [frames.tagged(frame, vlan) for frame in sent]
            ends = [self._ends[port_id, each, lane] for each in ('tap', 'qvb')]
            source, sink = ends if is_from_guest else ends[::-1]
            counts.append(len(source.send(sent, sink)))
        return counts


def compile_with(folder, name, right, wrong):
    """Return an object in whose source one piece has been replaced."""
    source = shutil.copytree(
        bpf_programs.OBJECT.parent / 'src', folder / 'src'
    )
    before, after = (source / name).read_text().split(right)
    (source / name).write_text(before + wrong + after)
    built = folder / ('bypass.o' if 'bypass' in name else 'firewall.o')
    programs.run(source / 'build', built)
    return built


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        if time.monotonic() > deadline:
            raise AssertionError('waited in vain')
        time.sleep(0.02)
