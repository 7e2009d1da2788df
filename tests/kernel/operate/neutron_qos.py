# SPDX-License-Identifier: Apache-2.0
"""Neutron's own QoS driver, without the agent."""

import types

import fixtures
from neutron import privileged
from neutron.conf.agent import common as agent_options
from neutron.conf.plugins.ml2.drivers import ovs_conf
from oslo_config import cfg

from tests import openflow


class Qos(fixtures.Fixture):
    def __init__(self, conf, switch):
        self.conf, self.switch = conf, switch

    def _setUp(self):
        br_int = openflow.from_agent('openflow.native.br_int')
        ovs_conf.register_ovs_agent_opts()
        agent_options.register_root_helper(cfg.CONF)
        privileged.default.set_client_mode(False)
        self.conf.config(group='AGENT', root_helper='')
        self.conf.config(group='OVS', ovsdb_connection=self.switch.connection)

        self.addCleanup(openflow.back_to_plain_switching, self.switch)
        self.bridge = br_int.OVSIntegrationBridge(
            'br-int', os_ken_app=openflow.controller()
        )
        self.bridge.setup_controllers(cfg.CONF)
        self.bridge.setup_default_table()
        api = openflow.from_agent(
            'ovs_agent_extension_api'
        ).OVSAgentExtensionAPI
        qos_driver = openflow.from_agent('extension_drivers.qos_driver')
        self.driver = qos_driver.QosOVSAgentDriver()
        self.driver.consume_api(api(self.bridge, None, {}))
        self.driver.initialize()

    def limit(self, port_id, direction, kbit_s):
        self.driver.create_bandwidth_limit(
            {
                'port_id': port_id,
                'vif_port': self.bridge.get_vif_port_by_id(port_id),
            },
            types.SimpleNamespace(
                direction=direction,
                max_kbps=kbit_s,
                max_burst_kbps=kbit_s // 10,
            ),
        )
