# SPDX-License-Identifier: Apache-2.0
"""Room in the connection table follows use, with or without the agent."""

import gc
import importlib
import ipaddress
import time

from oslo_config import cfg

from os_vif_internalport.bpf import connections
from os_vif_internalport.bpf import hooks
from os_vif_internalport.bpf import layout
from os_vif_internalport.bpf import libbpf
from os_vif_internalport.bpf import programs
from os_vif_internalport.bpf import table
from tests.bpf import crowd
from tests.bpf import host
from tests.bpf import test_restarts
from tests.bpf.crowd import ANSWER  # noqa: H301
from tests.bpf.crowd import HANDSHAKE  # noqa: H301
from tests.bpf.frames import ACK  # noqa: H301
from tests.bpf.frames import FIN  # noqa: H301
from tests.bpf.frames import RST  # noqa: H301
from tests.bpf.frames import SYN  # noqa: H301


class TableTest(crowd.CrowdTestCase):
    def start(self, **options):
        self.neighbour = self.cloud.add_port('web')
        self.host.start_agent(host.BPF, self.cloud, **options)
        self.maps = self.host.maps()
        self.slot = self.maps.ports()[self.short_id]

    def assertCounted(self):
        """No entry is lost from the counts, nor they from it."""
        found = {
            slot: sum(1 for _ in table.entries(self.maps, slot))
            for slot in self.maps.ports().values()
        }
        self.assertEqual(
            found, {s: table.fill(self.maps, s)[0] for s in found}
        )
        self.assertEqual(sum(found.values()), table.total(self.maps).count)
        self.assertEqual(sum(found.values()), self.size('connections2'))

    def size(self, name):
        return sum(1 for _ in self.maps.by_name[name])

    def add_expired(self, count):
        """Each with a peer of its own. It would take minutes with packets."""
        loaded = programs.Programs(self.maps)
        first, guest = map(ipaddress.ip_address, ('198.18.0.0', '192.0.2.1'))
        for n in range(count):
            given = connections.Connection(
                17, first + n, guest, 7, 80, True, 0
            )
            connections.adopt(
                loaded, self.slot, layout.Direction.TO_GUEST, given
            )
        time.sleep(1.1)

    def test_without_the_agent_a_port_reaches_200_000(self):
        self.start()
        self.host.kill_agent()
        clients = range(200_000)
        self.assertEqual(len(clients), self.say(clients, HANDSHAKE[0]))
        some = clients[:: len(clients) // 2000]
        self.assertEqual(len(some), self.say(some, HANDSHAKE[1]))
        self.assertEqual({}, self.host.drops(self.port_id))

    def test_a_full_port_leaves_a_quarter_of_the_host_to_others(self):
        quarter = 30_000 if host.FULL else 11_000
        self.start(bpf_connections_per_host=4 * quarter)
        clients, other = range(3 * quarter), {'port_id': self.neighbour}
        self.assertEqual(len(clients), self.say(clients, *HANDSHAKE))
        more = range(len(clients), len(clients) + 1000)
        self.assertEqual(0, self.say(more, *HANDSHAKE))
        opened = self.say(range(quarter + 1000), *HANDSHAKE, **other)
        self.assertEqual(quarter, opened)
        self.assertEqual(len(clients[::10]), self.say(clients[::10], ANSWER))
        # It can still replace its own.
        self.say(clients, (RST, True))
        self.assertEqual(len(more), self.say(more, *HANDSHAKE))

    def test_a_flood_beside_many_connections_leaves_room_for_more(self):
        self.start(bpf_connections_per_port=12_000)
        for at in (0, 4000):
            self.say(range(at, at + 4000), *HANDSHAKE)
            flood = range(20_000 + 4 * at, 32_000 + 4 * at)
            self.assertEqual(len(flood), self.say(flood, HANDSHAKE[0]))
        self.assertEqual(8000, self.say(range(8000), ANSWER))
        self.assertEqual({}, self.host.drops(self.port_id))

    def test_without_the_agent_expired_entries_make_room(self):
        self.start(bpf_connections_per_port=2000)
        self.host.kill_agent()
        self.add_expired(2000)
        self.assertEqual(2000, self.say(range(2000), *HANDSHAKE))
        self.assertEqual(1, self.size('pairs2'))
        self.assertCounted()

    def test_even_those_of_an_idle_port(self):
        self.start(bpf_connections_per_host=2000)
        self.host.kill_agent()
        self.add_expired(2000)
        clients, other = range(2000), {'port_id': self.neighbour}
        host.wait_for(lambda: self.say(clients, *HANDSHAKE, **other) == 2000)
        self.assertCounted()

    def test_the_agent_sweeps_an_idle_port(self):
        self.start()
        live = self.connect(80)
        self.add_expired(3000)
        host.wait_for(lambda: table.fill(self.maps, self.slot)[0] == 1)
        self.assertEqual(
            (1, 1), (self.size('connections2'), self.size('pairs2'))
        )
        self.assertGoOn(live)

    def test_two_cpus_that_flood_a_full_port_lose_no_entry(self):
        self.start(bpf_connections_per_port=64)
        idle = self.connect_both_ways()
        lanes = [
            [
                self.step(range(at, at + 500), *segment)
                for at in range(0, 50_000 if host.FULL else 5000, 500)
                for segment in ((SYN, False), (SYN, False), (RST, bool(lane)))
            ]
            for lane in host.LANES
        ]
        self.host.send(*lanes)
        self.assertGoOn(*idle)
        self.host.kill_agent()
        self.assertCounted()
        self.host.empty_tables()
        self.assertEqual(0, table.total(self.maps).count)
        self.assertEqual(0, self.size('connections2'))

    def test_a_removed_port_leaves_nothing_to_the_next_in_its_slot(self):
        self.start()
        self.say(range(3000), *HANDSHAKE)
        port = self.cloud.ports.pop(self.port_id)
        self.host.follow(self.cloud)
        self.assertEqual(
            (0, 0), (self.size('connections2'), self.size('pairs2'))
        )
        self.cloud.ports[self.port_id] = port
        self.host.follow(self.cloud)
        self.assertEqual(self.slot, self.maps.ports()[self.short_id])
        self.assertEqual(0, self.say(range(3000), ANSWER))

    def test_a_host_may_be_given_more_than_the_default_room(self):
        self.start(bpf_connections_per_host=table.MAX_CONNECTIONS + 1)
        for name in ('connections2', 'pairs2'):
            length = self.maps.by_name[name].length
            self.assertEqual(table.MAX_CONNECTIONS + 1, length)


class UpgradeTest(crowd.CrowdTestCase):
    def test_30_000_idle_connections_live_through_it_and_the_old_maps_go(self):
        released = test_restarts.check_out(self, test_restarts.LAYOUT_1)

        def with_room():
            # At its default size, that table loses one of them in 1% of runs.
            driver = released()
            module = importlib.import_module(driver.rpartition('.')[0])
            cfg.set_defaults(module.OPTIONS, bpf_connections_per_port=1 << 17)
            return driver

        self.host.start_agent(host.BPF, self.cloud, prepare=with_room)
        clients = range(30_000)
        self.assertEqual(len(clients), self.say(clients, *HANDSHAKE))
        old = self.old_maps()
        self.host.start_agent(host.BPF, self.cloud)
        # Nobody outside can prove a close, before or after the guest speaks.
        self.say(clients[:1000], ANSWER)
        for flags in (RST, FIN | ACK):
            self.host.passes(self.step(clients[:2000], flags, False, off_by=9))
        maps = self.host.maps()
        listed = connections.listed(maps, maps.ports()[self.short_id])
        self.assertEqual(
            [True] * len(clients), [e.left_s > 86400 for _, e in listed]
        )
        self.assertEqual(len(clients), self.say(clients, ANSWER))
        self.assertEqual(0, self.say(range(30_000, 31_000), ANSWER))
        self.assertFiltered()
        host.wait_for(lambda: not any(map(exists, old)))

    def old_maps(self):
        with self.host.inside():
            found = next(hooks.programs()).maps()
        self.assertIn('tables1', found)
        ids = [each.id for each in found.values()]
        del found
        gc.collect()
        return ids


def exists(map_id):
    try:
        return bool(libbpf.Map.by_id(map_id))
    except FileNotFoundError:
        return False
