# SPDX-License-Identifier: Apache-2.0
"""The agent and its daemon die, hang and are replaced, and nothing is lost."""

import contextlib
import copy
import functools
import os
import pathlib
import random
import signal
import stat
import subprocess
import sys

import fixtures

from os_vif_internalport.bpf import backend
from os_vif_internalport.bpf import firewall
from os_vif_internalport.bpf import libbpf
from os_vif_internalport.bpf.policy import compiler
from os_vif_internalport.kernel import netlink
from tests.bpf import agent
from tests.bpf import case
from tests.bpf import cloud as cloud_
from tests.bpf import frames
from tests.bpf import host

LAYOUT_1 = '635fef6'
OTHER, THIRD = '198.51.100.8', '198.51.100.9'
SSH = cloud_.rule('ingress', 'udp', (22, 22))


def as_released(folder):
    """For ``prepare``: the agent runs the code of that folder."""
    for name in [
        n for n in sys.modules if n.startswith('os_vif_internalport')
    ]:
        del sys.modules[name]
    sys.path.insert(0, folder)
    return 'os_vif_internalport.neutron.bpf_firewall.BpfHybridFirewallDriver'


def check_out(test, commit):
    folder = test.useFixture(fixtures.TempDir()).path
    subprocess.run(
        f'git archive {commit} os_vif_internalport | tar -xC {folder}',
        shell=True,
        check=True,
        cwd=pathlib.Path(__file__).parents[2],
    )
    return functools.partial(as_released, folder)


class RestartTest(case.GuestTestCase):
    def test_a_port_that_is_left_out_keeps_its_rules_and_connections(self):
        self.cloud.rules['own'] = [dict(SSH, remote_group_id='g')]
        self.cloud.address_groups['g'] = [OTHER]
        self.cloud.ports[self.port_id].groups.append('own')
        self.cloud.add_port('web')
        self.host.start_agent(host.BPF, self.cloud)
        connections = self.connect_both_ways()
        rest = self.cloud.without(self.port_id)
        del rest.rules['own'], rest.address_groups['g']
        self.host.start_agent(host.BPF, rest)
        self.assertEqual({'STALE'}, self.host.notices(self.port_id))
        self.assertFiltered()
        self.assertGoOn(*connections)
        knock = self.talk(22, peer=OTHER).udp
        self.assertEqual([True], self.host.passes(knock()))

        self.cloud.ports[self.port_id].groups.pop()
        self.host.call(self.cloud.update_of(self.port_id))
        self.assertEqual(set(), self.host.notices(self.port_id))
        self.assertEqual([False], self.host.passes(knock()))
        self.assertGoOn(*connections)

    def test_it_is_called_stale_also_by_an_agent_that_has_no_other(self):
        def hurry():
            firewall._FIRST_BATCH_S = 0

        self.host.start_agent(host.BPF, self.cloud)
        self.host.start_agent(host.BPF, prepare=hurry)
        host.wait_for(lambda: self.host.notices(self.port_id) == {'STALE'})
        self.assertFiltered()

    def test_a_living_agent_starts_its_daemon_again(self):
        folder = pathlib.Path(self.useFixture(fixtures.TempDir()).path)
        self.host.start_agent(
            host.BPF,
            self.cloud,
            prepare=agent.as_deployed,
            bpf_metrics_file=str(metrics := folder / 'bpf.prom'),
        )
        connections = self.connect_both_ways()
        host.wait_for(metrics.exists)
        self.assertEqual(0o644, stat.S_IMODE(metrics.stat().st_mode))
        self.host.agent.daemon().kill()
        self.host.make_anew(self.port_id, 'qvb')
        self.assertEqual([False] * 2, self.probe()[2:])
        host.wait_for(lambda: self.probe() == case.FILTERED)
        self.assertGoOn(*connections)
        self.cloud.rules['web'].append(SSH)
        self.host.follow(self.cloud)
        self.assertEqual([True] * 3 + [False], self.probe())


class UpgradeTest(case.GuestTestCase):
    def test_an_upgrade_from_layout_1_keeps_rules_and_connections(self):
        self.cloud.rules['web'] += [
            dict(SSH, remote_group_id='g'),
            cloud_.rule(
                'ingress', 'udp', (1000, 1100), source_ip_prefix=THIRD
            ),
            cloud_.rule('egress', dest_ip_prefix=THIRD),
            cloud_.rule('egress', 'tcp', (25, 25)),
        ]
        self.cloud.address_groups['g'] = [OTHER]
        self.cloud.trusted.append(self.cloud.new_id())
        released = check_out(self, LAYOUT_1)
        self.host.start_agent(host.BPF, self.cloud, prepare=released)
        connections, revoked = self.connect_both_ways(), self.connect(25, True)
        self.cloud.rules['web'].pop()
        self.host.follow(self.cloud)
        self.assertRaisesRegex(OSError, 'ports1', self.host.maps)

        def verdicts():
            talks = [
                self.talk(service, is_guests, peer=peer)
                for service in (22, 68, 80, 443, 999, 1000, 1100, 1101)
                for is_guests in (False, True)
                for peer in (case.PEER, OTHER, THIRD, '2001:db8:1::7')
            ]
            talks += (dhcp := self.talk(68), forged := self.talk(443, True))
            dhcp.ports = (67, 68)
            forged.ends = (
                forged.ends[0]._replace(address=THIRD),
                forged.ends[1],
            )
            return self.host.passes(*(each.udp() for each in talks))

        before = verdicts()
        self.assertEqual([True, False], before[-2:])
        self.host.start_agent(host.BPF)
        for _ in range(2):
            self.assertEqual(2, len(self.host.maps().ports()))
            self.assertEqual(before, verdicts())
            with self.host.inside():
                self.assertEqual({}, backend.Bpf().flaws())
            self.assertGoOn(*connections)
            self.assertEqual([False], self.goes_on(revoked))
            self.host.follow(self.cloud)


class UpgradeAndLeaveTest(case.GuestTestCase):
    filters_bridges = True

    def test_the_new_command_leaves_layout_1_with_its_connections(self):
        released = check_out(self, LAYOUT_1)
        self.host.start_agent(host.BPF, self.cloud, prepare=released)
        connections = self.connect_both_ways()
        self.assertEqual(2, self.host.leave().returncode)
        self.assertFiltered()
        self.host.start_agent(host.STOCK, self.cloud)
        self.assertEqual(0, self.host.leave().returncode)
        self.assertGoOn(*connections)
        self.cloud.rules['web'].append(SSH)
        self.host.follow(self.cloud)
        self.assertEqual([True] * 3 + [False], self.probe())


class SlowApplyTest(case.GuestTestCase):
    def setUp(self):
        super().setUp()
        self.is_hanging = agent.FORK.Event()
        self.cloud.rules |= {'slow': [], 'other': self.cloud.rules['web']}
        self.cloud.ports[self.port_id].groups.append('slow')
        self.other = self.cloud.add_port('other')
        self.host.start_agent(host.BPF, self.cloud, prepare=self.slow_down)
        slow = copy.deepcopy(self.cloud)
        slow.rules |= {'slow': [SSH], 'other': []}
        self.host.agent.tell(slow)
        self.assertTrue(self.is_hanging.wait(host.PATIENCE_S))

    def slow_down(self):
        compile_rules = compiler.compile_rules

        def slowly(rules):
            if any(rule.ports == (22, 22) for rule in rules):
                self.is_hanging.set()
                while True:
                    compile_rules(rules)
            return compile_rules(rules)

        compiler.compile_rules = slowly
        agent.with_daemon()

    def test_others_lose_their_rules_and_deleted_filters_come_back(self):
        self.assertEqual(case.CLOSED, self.probe(self.other))
        self.host.run(f'tc qdisc del dev qvb{self.short_id} clsact')
        host.wait_for(lambda: self.probe() == case.FILTERED)

    def test_the_daemon_ends_with_its_agent_and_the_next_waits_for_that(self):
        daemon = self.host.agent.daemon()
        daemon.suspend()
        self.host.kill_agent()
        successor = agent.Agent(host.BPF, self.host.name)
        self.addCleanup(successor.kill)
        self.assertRaises(AssertionError, successor.wait, 2)
        daemon.resume()
        successor.wait()
        successor.tell(self.cloud)
        successor.wait()
        self.assertFiltered()


class KilledTest(case.GuestTestCase):
    """Rules, members and ports change at once, and someone dies amid that."""

    def setUp(self):
        super().setUp()
        self.steps_left = agent.FORK.Value('i', lock=False)
        old = self.cloud
        self.leaver = old.add_port('web')
        old.rules['web'].append(dict(SSH, remote_group_id='g'))
        old.address_groups['g'] = [OTHER]
        self.comer = old.add_port('web')
        for port_id in old.ports:
            self.host.plug(port_id)
        self.old, self.new = old.without(self.comer), old.without(self.leaver)
        self.new.rules['web'][-1].update(port_range_min=23, port_range_max=23)
        spare = dict(SSH, port_range_min=1000, port_range_max=1000)
        self.new.rules['web'].append(spare)
        self.new.address_groups['g'] = [THIRD]
        self.before = {(p, OTHER, 22) for p in (self.port_id, self.leaver)}
        self.after = {(p, THIRD, 23) for p in (self.port_id, self.comer)}

    def count_steps(self, victim):
        """A step is a change of a map, a device or the guard."""
        agent_pid = os.getpid()

        def counted(function):
            def step(*arguments):
                frame = sys._getframe()
                while frame and frame.f_code.co_name != 'apply':
                    frame = frame.f_back
                self.steps_left.value -= bool(frame)
                if frame and not self.steps_left.value:
                    pid = agent_pid if victim == 'agent' else os.getpid()
                    os.kill(pid, signal.SIGKILL)
                return function(*arguments)

            return step

        exchange, changing = netlink.exchange, counted(netlink.exchange)
        netlink.exchange = lambda kernel, requests: (
            exchange if _only_looks(requests[0]) else changing
        )(kernel, requests)
        libbpf.Map.put = counted(libbpf.Map.put)
        libbpf.Map.discard = counted(libbpf.Map.discard)
        agent.with_daemon()

    def passing(self, *port_ids):
        knocks = [
            (port_id, peer, service)
            for port_id in port_ids
            for peer in (OTHER, THIRD)
            for service in (22, 23)
        ]
        passed = self.host.passes(
            *(
                self.talk(s, False, port, peer).udp()
                for port, peer, s in knocks
            )
        )
        return {knock for knock, has in zip(knocks, passed) if has}

    def test_it_leaks_nothing_and_the_next_agent_converges(self):
        self.start('agent', self.new)
        connection = self.connect(80)
        # A dry run counts the steps, down from -1.
        self.go_back('agent')
        self.steps_left.value = -1
        self.host.follow(self.new)
        steps = range(1, -self.steps_left.value)
        self.assertGreater(len(steps), 30)
        deaths = [(n, victim) for n in steps for victim in ('agent', 'daemon')]
        for step, victim in (
            deaths if host.FULL else random.Random(0).sample(deaths, 8)
        ):
            self.go_back(victim)
            self.steps_left.value = step
            with contextlib.suppress(host.AgentError):
                self.host.follow(self.new)
            self.assertLessEqual(self.steps_left.value, 0, step)
            self.host.kill_agent()
            leaks = self.passing(*self.cloud.ports) - self.before - self.after
            self.assertEqual(set(), leaks, step)
            self.assertEqual([False], self.host.passes(self.forged()))
            self.assertGoOn(connection)
        self.start('agent', self.new)
        self.assertEqual(self.after, self.passing(self.port_id, self.comer))

    def go_back(self, victim):
        # An agent keeps the leaver, unless it is told that that has gone.
        self.start(victim, self.new)
        self.assertEqual(self.after, self.passing(self.port_id, self.comer))
        self.host.follow(self.old)
        self.assertEqual(self.before, self.passing(*self.cloud.ports))
        # Or the new rules would still be stored, and take no step.
        spare = self.new.rules['web'][-1]
        spare['port_range_min'] += 1
        number = spare['port_range_max'] = spare['port_range_min']
        self.new.ports[self.comer].addresses[1] = f'2001:db8::{number}:1'

    def start(self, victim, cloud):
        self.steps_left.value = -1
        prepare = functools.partial(self.count_steps, victim)
        self.host.start_agent(host.BPF, cloud, prepare=prepare)

    def forged(self):
        talk = self.talk(443, True)
        talk.ends = (frames.End(talk.ends[0].mac, THIRD), talk.ends[1])
        return talk.udp()


def _only_looks(request):
    get_link = 18
    return request.flags == netlink.DUMP or request.type == get_link
