# SPDX-License-Identifier: Apache-2.0
"""Trunks in a real Open vSwitch, which Neutron's own code wires."""

import functools
import types

import fixtures
from neutron.agent.common import ovs_lib
from neutron.services.trunk.drivers.openvswitch import utils
from neutron.services.trunk.drivers.openvswitch.agent import trunk_manager
from neutron_lib.callbacks import events
from neutron_lib.callbacks import registry
from neutron_lib.callbacks import resources

from os_vif_internalport.bench.lab.network import switch

MAC = 'fa:16:3e:00:00:00'


class Switch(fixtures.Fixture):
    """It carries no frame. A trunk has the id of its parent."""

    def _setUp(self):
        self._switch = switch.Switch(self.useFixture(fixtures.TempDir()).path)
        self._switch.start()
        self.addCleanup(self._switch.stop)
        self.connection, self.vsctl = (
            self._switch.connection,
            self._switch.vsctl,
        )
        self._add_bridge('br-int')

    def add_parent(self, port_id):
        """As os-vif does."""
        name, qvo = bridge(port_id), f'qvo{port_id[:11]}'
        self._add_bridge(name)
        self.vsctl(
            *('add-port', name, qvo, '--', 'set', 'Interface', qvo),
            *('type=internal', f'external_ids:iface-id={port_id}'),
        )

    def _add_bridge(self, name):
        self.vsctl(
            *('add-br', name, '--', 'set', 'Bridge', name),
            f'datapath_type={self._switch.datapath_type}',
        )


def bridge(parent_id):
    return utils.gen_trunk_br_name(parent_id)


def wiring(parent_id, vlans):
    """Return what the agent does for these subports. None removes one."""
    return functools.partial(_wire, parent_id, vlans)


def announcing(parent_id, vlans):
    """Return what a new agent does before it wires a whole trunk anew."""
    return functools.partial(_announce, parent_id, vlans)


def _wire(parent_id, vlans, driver):
    manager = trunk_manager.TrunkManager(ovs_lib.OVSBridge('br-int'))
    manager.create_trunk(parent_id, parent_id, MAC)
    for port_id, vlan in vlans.items():
        if vlan:
            manager.add_sub_port(parent_id, port_id, MAC, vlan)
        else:
            manager.remove_sub_port(parent_id, port_id)


def _announce(parent_id, vlans, driver):
    subports = [
        types.SimpleNamespace(port_id=port_id, segmentation_id=vlan)
        for port_id, vlan in vlans.items()
    ]
    trunk = types.SimpleNamespace(port_id=parent_id, sub_ports=subports)
    payload = events.DBEventPayload(None, desired_state=trunk)
    registry.publish(resources.TRUNK, events.BEFORE_CREATE, None, payload)
