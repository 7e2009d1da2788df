# SPDX-License-Identifier: Apache-2.0
"""Neutron's logs, from its RPC and a packet to the line in the file."""

import collections
import functools
import itertools
import pathlib
import random
import re
import time
import uuid

import fixtures
from os_ken.lib.packet import packet
import testtools

from os_vif_internalport.bpf.driver.log import packets
from tests.bpf import case
from tests.bpf import cloud as cloud_
from tests.bpf import frames
from tests.bpf import host
from tests.bpf import log_server
from tests.bpf import trunks

WEB, SSH, OTHER = (str(uuid.UUID(int=number)) for number in (80, 22, 1))
LINE = re.compile(
    r'[-\d]+ [:.\d]+ \d+ INFO '
    r'neutron.services.logapi.drivers.openvswitch.ovs_firewall_log \[.*?\] '
    r'action=(?P<action>\w+) project_id=(?P<project>\w+) '
    r'log_resource_ids=(?P<logs>\[.*?\]) vm_port=(?P<port>\S+) pkt=(?P<pkt>.*)'
)
MISSED = re.compile(r' WARNING .* Missed (\d+) DROP lines of port (\S+)')


def new_log(event='ALL', group=None, port=None, project='tenant'):
    return {
        'id': str(uuid.uuid4()),
        'project_id': project,
        'resource_type': 'security_group',
        'resource_id': group,
        'target_id': port,
        'event': event,
        'enabled': True,
    }


class LogTest(case.GuestTestCase):
    """Beside the guest stands a witness, whose packets are always logged."""

    def setUp(self):
        super().setUp()
        folder = self.useFixture(fixtures.TempDir()).path
        self.path = pathlib.Path(folder, 'log')
        self.cloud.rules[WEB] = self.cloud.rules.pop('web')
        self.cloud.rules[SSH] = [cloud_.rule('ingress', 'udp', (22, 22))]
        self.cloud.ports[self.port_id].groups = [WEB, SSH]
        self.witness = self.cloud.add_port()
        self.witness_log = new_log('DROP', port=self.witness)

    def start(self, *logs, driver=host.BPF, ovsdb=None, **options):
        prepare = functools.partial(
            log_server.start, self.path, [*logs, self.witness_log], **options
        )
        self.host.start_agent(driver, prepare=prepare, ovsdb=ovsdb)
        self.host.call(log_server.finish_start)
        if driver == host.BPF:
            self.host.follow(self.cloud)
            self.flush()

    def publish(self, event, log):
        self.host.call(functools.partial(log_server.publish, event, log))

    def lines(self, talk=None):
        found = map(LINE.fullmatch, self.path.read_text().split('\n')[:-1])
        source = f'src_port={talk.ports[0]}' if talk else ''
        return [each for each in found if each and source in each['pkt']]

    def errors(self):
        return pathlib.Path(f'{self.path}.errors').read_text()

    def flush(self):
        """Return when all that was sent before has had its line."""

        def is_through():
            self.host.passes(talk.udp())
            time.sleep(0.1)
            return self.lines(talk)

        for _ in range(2):
            talk = self.talk(9, port_id=self.witness)
            host.wait_for(is_through)

    def logged(self, port_id=None):
        """Return the action and logs of each line, for each of three ports."""
        talks = {n: self.talk(n, port_id=port_id) for n in (80, 22, 23)}
        self.host.passes(*(each.udp() for each in talks.values()))
        self.flush()
        return {
            number: [(line['action'], line['logs']) for line in lines]
            for number, talk in talks.items()
            if (lines := self.lines(talk))
        }

    def assertLogs(self, port_id=None, web=(), ssh=(), drop=()):
        """Wait for that, as the agent hears of a log in the background."""
        wanted = {
            number: [(action, str(sorted(log['id'] for log in logs)))]
            for number, action, logs in (
                *((80, 'ACCEPT', web), (22, 'ACCEPT', ssh)),
                (23, 'DROP', drop),
            )
            if logs
        }
        deadline = time.monotonic() + host.PATIENCE_S / 4
        while (found := self.logged(port_id)) != wanted:
            self.assertLess(time.monotonic(), deadline, f'{found} {wanted}')

    def test_lines_are_the_native_firewalls_and_follow_logs_and_ports(self):
        self.start(new_log(project='another'))
        self.assertLogs()
        web = new_log('ACCEPT', group=WEB, project='admin')
        self.publish('created', web)
        self.assertLogs(web=[web])

        talks = self.connect_both_ways()
        self.assertGoOn(*talks)
        self.flush()
        for talk in talks:
            (line,) = self.lines(talk)
            self.assertEqual('admin', line['project'])
            self.assertEqual(self.port_id, line['port'])
            (syn,) = talk.tcp(frames.SYN).frames
            self.assertEqual(str(packet.Packet(syn)), line['pkt'])

        drop = new_log('DROP', port=self.port_id)
        self.publish('created', drop)
        self.assertLogs(web=[web], drop=[drop])
        later = self.cloud.add_port(WEB, SSH)
        self.cloud.rules[OTHER] = self.cloud.rules[WEB]
        self.cloud.ports[self.port_id].groups = [OTHER, SSH]
        self.host.follow(self.cloud)
        self.assertLogs(later, web=[web])
        self.assertLogs(drop=[drop])

        self.publish('updated', web | {'enabled': False})
        self.assertLogs(later)
        self.publish('created', whole := new_log())
        self.assertLogs(web=[whole], ssh=[whole], drop=[drop, whole])
        self.assertLogs(later, web=[whole], ssh=[whole], drop=[whole])
        self.publish('deleted', whole)
        self.assertLogs(drop=[drop])
        self.assertEqual('', self.errors())

        self.host.call(functools.partial(log_server.set_down, True))
        self.publish('updated', web)
        host.wait_for(lambda: 'may be out of date' in self.errors())
        self.assertLogs(drop=[drop])
        self.host.call(functools.partial(log_server.set_down, False))
        self.assertLogs(later, web=[web])

    def test_logs_are_right_after_a_restart_and_a_daemons_death(self):
        gone, new = new_log('ACCEPT', WEB), new_log('ALL', SSH, self.port_id)
        self.start(gone)
        self.assertLogs(web=[gone])
        self.start(new)
        self.assertLogs(ssh=[new], drop=[new])
        # It dies with a call of the agent's unread.
        daemon = self.host.agent.daemon()
        daemon.suspend()
        time.sleep(0.2)
        daemon.kill()
        self.flush()
        self.assertLogs(ssh=[new], drop=[new])

    def test_a_flood_costs_only_its_own_lines_and_each_is_counted(self):
        self.start(new_log('DROP', WEB), rate_limit=200)
        (frame,) = self.talk(23).udp().frames
        flood = host.Step(self.port_id, False, [frame] * 200)
        quiet = self.talk(9, port_id=self.witness)
        start = time.monotonic()
        for _ in range(30):
            self.host.passes(flood, quiet.udp())
            time.sleep(0.03)

        def counts():
            found = collections.Counter(line['port'] for line in self.lines())
            missed = collections.Counter()
            for count, port_id in MISSED.findall(self.path.read_text()):
                missed[port_id] += int(count)
            return found[self.port_id], missed

        def is_all_told():
            written, missed = counts()
            return written + missed[self.port_id] >= 6000

        host.wait_for(is_all_told)
        self.flush()
        written, missed = counts()
        self.assertEqual({self.port_id: 6000 - written}, missed)
        self.assertEqual(30, len(self.lines(quiet)))
        self.assertGreater(written, 25)
        self.assertLess(written, 25 + 200 * (time.monotonic() - start))

    def test_a_subport_is_logged_apart_from_its_parent(self):
        parent = self.cloud.add_port(WEB, SSH)
        switch = self.useFixture(trunks.Switch())
        switch.add_parent(parent)
        self.host.tags[self.port_id] = (parent, 7)
        self.start(log := new_log(port=self.port_id), ovsdb=switch.connection)
        self.host.call(trunks.wiring(parent, {self.port_id: 7}))
        self.host.follow(self.cloud)
        self.assertLogs(web=[log], ssh=[log], drop=[log])
        self.assertLogs(parent)

    def test_with_another_driver_it_says_so_and_the_agent_goes_on(self):
        self.start(driver='noop')
        self.assertIn('needs firewall_driver = bpf_hybrid', self.errors())


class PacketTest(testtools.TestCase):
    ENDS = [
        [frames.End(cloud_.OUTSIDE_MAC, each) for each in addresses[:2]]
        for addresses in cloud_.OUTSIDE.values()
    ]

    def test_an_option_without_length_does_not_hang_the_agent(self):
        segment = frames.tcp((1, 2), frames.SYN, options=b'\xfe\0\1\1')
        said = packets.describe(frames.ip(*self.ENDS[0], frames.TCP, segment))
        self.assertIn("src='198.51.100.7'", said)
        self.assertTrue(said.endswith(repr(segment)), said)

    def test_any_frame_gives_one_short_line(self):
        self.useFixture(fixtures.FakeLogger('os_ken'))
        chance = random.Random(0)
        payloads = {
            frames.TCP: frames.tcp((1, 179), 2, options=b'\2\4\5\6' * 4),
            frames.UDP: frames.udp((68, 67), b'\n' * 60),
            frames.ICMP: frames.icmp(3, data=b'\n' * 40),
            frames.ICMPV6: frames.icmp(134, data=bytes(8) + b'\1\1' * 8),
            frames.SCTP: frames.sctp((1, 2), 3, 1),
        }
        for ends, protocol, _ in itertools.product(
            self.ENDS, payloads, range(100)
        ):
            frame = bytearray(frames.ip(*ends, protocol, payloads[protocol]))
            for _ in range(4):
                value = chance.choice((0, 0, chance.randrange(256)))
                frame[chance.randrange(14, len(frame))] = value
            said = packets.describe(bytes(frame[: chance.randint(14, 128)]))
            self.assertRegex(said, r'\Aethernet\(.{50,5000}\Z')
