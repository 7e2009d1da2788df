# SPDX-License-Identifier: Apache-2.0
"""Hybrid ports for tests, described as Nova describes them to os-vif."""

import uuid

import os_vif
from os_vif import objects

objects.register_all()


class Port:
    def __init__(
        self, port_id=None, *, bridge='br-int', mtu=1500, datapath='system'
    ):
        self.id = port_id or str(uuid.uuid4())
        self.qbr, self.qvb, self.qvo, self.tap = (
            prefix + self.id[:11] for prefix in ('qbr', 'qvb', 'qvo', 'tap')
        )
        self.mac = 'fa:16:3e:' + uuid.uuid4().bytes[:3].hex(':')
        self.instance = objects.instance_info.InstanceInfo(
            uuid=str(uuid.uuid4()), name='guest'
        )
        self.vif = objects.vif.VIFBridge(
            id=self.id,
            address=self.mac,
            plugin='internalport',
            vif_name=self.tap,
            bridge_name=self.qbr,
            network=objects.network.Network(bridge=bridge, mtu=mtu),
            port_profile=objects.vif.VIFPortProfileOpenVSwitch(
                interface_id=self.id, datapath_type=datapath
            ),
        )

    def without_hybrid_plug(self):
        """The same port, once Neutron has moved to the native firewall."""
        return objects.vif.VIFOpenVSwitch(
            id=self.id,
            address=self.mac,
            plugin='internalport',
            vif_name=self.tap,
            bridge_name=self.vif.network.bridge,
            network=self.vif.network,
            port_profile=self.vif.port_profile,
        )

    def plug(self, plugin='internalport'):
        self.vif.plugin = plugin
        os_vif.plug(self.vif, self.instance)
        return self

    def unplug(self, plugin='internalport'):
        self.vif.plugin = plugin
        os_vif.unplug(self.vif, self.instance)
