# SPDX-License-Identifier: Apache-2.0
"""The same seeded traffic with the bypass and without, amid changes."""

from concurrent import futures
import contextlib
import faulthandler
import itertools
import os
import pathlib
import random
import threading

from os_vif_internalport.bpf.bypass import reading
from tests.bpf import frames
from tests.bypass import case
from tests.bypass import cloud
from tests.bypass import test_obstacles as obstacles
from tests.bypass import traffic

SEED = int(os.environ.get('INTERNALPORT_TEST_SEED', '1'))
STEPS, FRAMES = 24, 30
STEP_S = 120
CPUS = (0, 1)
FILLER = bytes(18)


@contextlib.contextmanager
def second_cpu():
    switch = pathlib.Path('/sys/devices/system/cpu/cpu1/online')
    before = switch.read_text()
    switch.write_text('1')
    try:
        yield
    finally:
        switch.write_text(before)


def on_both_cpus(work):
    def pinned(cpu):
        os.sched_setaffinity(0, [cpu])
        return work(cpu)

    pool = futures.ThreadPoolExecutor(len(CPUS))
    running = [pool.submit(pinned, cpu) for cpu in CPUS]
    pool.shutdown(wait=False)
    return running


class DifferentialTest(case.Case):
    def test_guests_get_the_same_frames(self):
        self.flows = [
            self.flow(path, version, protocol)
            for path in cloud.PATHS
            for version, protocol in ((4, frames.UDP), (6, frames.TCP))
        ]
        with second_cpu():
            with_it, bypassed = self.play()
        self.restart_agents(reach=None)
        with second_cpu():
            without, _ = self.play()
        total = sum(len(found) for _, found in with_it)
        print(f'[{bypassed} of {total} frames bypassed]', flush=True)
        for (step, ours), (_, theirs) in zip(with_it, without, strict=True):
            self.assertEqual(theirs, ours, f'seed {SEED}: {step}')
        # Or there was nothing to compare.
        self.assertGreater(bypassed, STEPS * FRAMES)
        counts = {len(found) for _, found in without}
        self.assertLessEqual({0, len(CPUS) * FRAMES}, counts)
        self.assertGreater(len(counts), 2)

    def play(self):
        chance, made, found, bypassed = random.Random(SEED), {}, [], 0
        for number in range(STEPS):
            faulthandler.dump_traceback_later(STEP_S, exit=True)
            name, do, undo = chance.choice(self.changes(chance))
            # Those that stay would soon leave nothing to pass.
            todo = [made.pop(next(iter(made)))] if len(made) > 1 else []
            todo.append(made.pop(name) if name in made else do)
            if todo[-1] is do:
                made[name] = undo
            self.amid_traffic(todo)
            print(number, *made, sep='; ', flush=True)
            for flow in self.flows:
                before = self.count_bypassed()
                arrived = self.compared(flow, chance.random())
                bypassed += self.count_bypassed() - before
                # What a meter lets through depends on the moment.
                if f'meter {flow.guests[0].number}' in made:
                    arrived = [] if len(arrived) < FRAMES / 2 else arrived
                found.append((f'{number}: {[*made]}, {flow.ports}', arrived))
        self.amid_traffic(made.values())
        faulthandler.cancel_dump_traceback_later()
        return found, bypassed

    def changes(self, chance):
        flow = chance.choice(self.flows)
        guest, kind = (
            chance.choice(flow.guests),
            ('udp', 'tcp6')[flow.version // 6],
        )
        agent = self.hosts[guest.host].agent
        match = f'table=59,priority=9,{kind},tp_src={flow.ports[0]}'
        action = chance.choice(('drop', 'mod_nw_tos:40,goto_table:60'))
        address = cloud.C.address(flow.version, True)
        router = f'ip -n {cloud.ROUTER} -{flow.version}'

        def shell(name, *commands):
            return name, *(lambda c=c: self.run_on(c) for c in commands)

        return [
            shell(
                match,
                f'{obstacles.OFCTL} add-flow br-int {match},actions={action}',
                f'{obstacles.OFCTL} --strict del-flows br-int {match}',
            ),
            shell(
                f'route {address}',
                f'{router} route add blackhole {address}',
                f'{router} route del blackhole {address}',
            ),
            shell(
                'MTU',
                *(f'{router} link set qr-2 mtu {mtu}' for mtu in (1300, 1500)),
            ),
            shell(
                f'meter {cloud.E.number}',
                obstacles.metered(f'in_port={cloud.E.row}', 1),
                obstacles.NO_METER,
            ),
            (
                f'rules {guest.number}',
                lambda: agent.apply({guest.short_id: guest.filter((22, 22))}),
                lambda: agent.apply({guest.short_id: guest.filter()}),
            ),
        ]

    def amid_traffic(self, changes):
        over = threading.Event()

        def fill(cpu):
            for flow in itertools.cycle(self.flows):
                flow.put([flow.frame(FILLER)] * 4)
                # A second reader could wait for a frame that this one took.
                if cpu == 0:
                    flow.arrivals()
                if over.wait(0.004):
                    return

        running = on_both_cpus(fill)
        try:
            for change in changes:
                change()
            self.switch.appctl('revalidator/wait')
            over.wait(traffic.PERIOD_S)
        finally:
            over.set()
        for each in running:
            each.result()

    def compared(self, flow, seed):
        """Both CPUs send on the one connection at once."""
        chance = random.Random(seed)
        some = [
            [
                flow.frame(
                    b'\1' + chance.randbytes(chance.randrange(20, 1400))
                )
                for _ in range(FRAMES)
            ]
            for _ in CPUS
        ]
        for each in on_both_cpus(lambda cpu: flow.put(some[cpu])):
            each.result()
        # A router may cut one into fragments, of which we see the first.
        found = flow.arrivals(quiet_s=0.4)
        return sorted(each for each in found if not each.endswith(FILLER))

    def count_bypassed(self):
        return sum(reading.packets(self.host.maps()).values())
