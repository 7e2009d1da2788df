# SPDX-License-Identifier: Apache-2.0
"""A cloud can switch one host at a time."""

import time

from tests.cloud import cloud
from tests.cloud import configured
from tests.cloud import probe

SWITCHED, STOCK = cloud.HOSTS


def _announce(port, destination):
    """Tell Neutron of the move, as Nova does just after it has plugged.

    If Neutron 29's agent polls between Nova's plug and this news, it
    never gives the port its rules, whichever driver the host runs.
    """
    # Only a service may write a binding's profile.
    account = {'username': 'service', 'project_name': 'service'}
    network = cloud.api().connect_as(**account).network
    profile = network.get_port(port.id).binding_profile
    network.update_port(
        port.id,
        binding_profile={**profile, 'migrating_to': destination.name},
    )


def touch(port, destination):
    """Update the port, once its binding to the source has gone.

    Until then Neutron 29's agent skips the port, and nothing tells it to
    look again. So the port would stay DOWN, on a stock host too.
    """
    network = cloud.api().network
    cloud.wait_until(
        lambda: len(list(network.port_bindings(port))) == 1,
        'the port has one binding',
    )
    network.update_port(port.id, name=f'on-{destination.name}')


def move(guest, destination, is_steered=False):
    """Migrate it paused, which plugs and unplugs as when it runs.

    Without KVM, a guest that runs while it is copied now and then panics
    on corrupted memory.
    """
    compute = cloud.api().compute
    compute.pause_server(guest.id)
    guest.wait_for_status('PAUSED')
    if is_steered:
        _announce(guest.port, destination)
    compute.live_migrate_server(
        guest.id, host=destination.name, block_migration=True
    )
    guest.wait_for_status('PAUSED')
    compute.unpause_server(guest.id)
    guest.wait_for_status('ACTIVE')


class LiveMigrationTest(cloud.TestCase):
    def _assert_migrates(self, guest, destination, kind, is_steered=False):
        source = guest.host
        boot_id = guest.boot_id()

        with probe.Probe(guest.port) as probed:
            probed.wait_until_passing()
            move(guest, destination, is_steered)
            self.assertEqual(destination, guest.host)
            touch(guest.port, destination)
            self.assert_plugged(destination, guest.port, kind)
            self.assert_nothing_left(source, guest.port)
            probed.wait_until_passing()

        self.assert_filtered(probed)
        # The probe counts on the host, so the guest may not be answering yet.
        guest.wait_for_ssh()
        self.assertEqual(boot_id, guest.boot_id())

    def test_a_guest_moves_to_a_stock_host_and_back(self):
        self.useFixture(configured.StockFirewall(STOCK))
        self.useFixture(configured.StockHost(STOCK))
        imported = STOCK.run(
            'python', '-c', 'import os_vif_internalport', check=False
        )
        self.assertIn('ModuleNotFoundError', imported.stderr)
        guest = self.useFixture(cloud.Guest(SWITCHED))

        # A stock host would leak, where a switched one needs no help.
        self._assert_migrates(guest, STOCK, 'veth', is_steered=True)
        self._assert_migrates(guest, SWITCHED, 'internal')


@cloud.full_only
class ForgottenPortTest(cloud.TestCase):
    """Once this fails, Neutron is mended and ``forgotten_ports`` can go."""

    def _remove_during_an_update(self, port):
        # Woken by any change, the agent logs a wrong tag and then updates.
        qvo = cloud.device('qvo', port)
        log = STOCK.agent_log
        STOCK.run(
            *('timeout', '30', 'bash', '-ec'),
            f"""
            exec < <(tail --pid $$ -fc +{log.stat().st_size + 1} {log})
            ovs-vsctl set Port {qvo} tag=4000 -- \
                set Interface {qvo} external_ids:changed=true
            grep -qa "{qvo}' has lost its vlan tag"
            ovs-vsctl del-port {qvo}
            """,
        )

    def test_a_stock_host_keeps_its_rules_until_it_is_deleted(self):
        self.useFixture(configured.StockFirewall(STOCK))
        self.useFixture(configured.StockHost(STOCK))
        guest = self.useFixture(cloud.Guest(STOCK))
        port = guest.port
        self.assert_plugged(STOCK, port, 'veth')
        rule = f'rule {cloud.device("tap", port)}'
        self.assertIn(rule, STOCK.leftovers())

        self._remove_during_an_update(port)
        cloud.wait_until(
            lambda: port.id in STOCK.forgotten_ports(),
            'the agent skips the port',
            timeout_s=30,
        )
        self.assertIn(f'device {cloud.device("qbr", port)}', STOCK.leftovers())
        guest.delete()

        self.assert_nothing_left(STOCK, port)
        time.sleep(10)  # Five of the agent's polls.
        self.assertTrue(STOCK.has_rules(port))
        cloud.api().network.delete_port(port)
        cloud.wait_until(lambda: not STOCK.has_rules(port), 'the rules go')
