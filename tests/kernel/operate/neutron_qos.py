# SPDX-License-Identifier: Apache-2.0
"""Neutron's own QoS driver and OpenFlow controller, without the agent."""

import functools
import importlib
import os
import threading
import types

import fixtures
from neutron import privileged
from neutron.conf.agent import common as agent_options
from neutron.conf.plugins.ml2.drivers import ovs_conf
from oslo_config import cfg

_AGENT = 'neutron.plugins.ml2.drivers.openvswitch.agent'


def _from_agent(module):
    # os-ken reads this when it is first imported.
    os.environ['OSKEN_HUB_TYPE'] = 'native'
    return importlib.import_module(f'{_AGENT}.{module}')


@functools.cache
def _controller():
    """Listen on the lab's loopback, for as long as the process lives."""
    from os_ken import cfg as os_ken_cfg
    from os_ken.base import app_manager

    manager = app_manager.AppManager.get_instance()
    manager.load_apps(['os_ken.app.ofctl.service'])
    os_ken_cfg.CONF.set_override('ofp_listen_host', '127.0.0.1')
    os_ken_cfg.CONF.set_override('ofp_tcp_listen_port', 6633)
    # Threads that a daemon thread starts do not keep the process alive.
    starter = threading.Thread(
        target=manager.instantiate_apps,
        kwargs=manager.create_contexts(),
        daemon=True,
    )
    starter.start()
    starter.join()
    return manager.applications['ofctl_service']


class Qos(fixtures.Fixture):
    def __init__(self, conf, switch):
        self.conf, self.switch = conf, switch

    def _setUp(self):
        br_int = _from_agent('openflow.native.br_int')
        ovs_conf.register_ovs_agent_opts()
        agent_options.register_root_helper(cfg.CONF)
        privileged.default.set_client_mode(False)
        self.conf.config(group='AGENT', root_helper='')
        self.conf.config(group='OVS', ovsdb_connection=self.switch.connection)

        self.addCleanup(self._back_to_plain_switching)
        self.bridge = br_int.OVSIntegrationBridge(
            'br-int', os_ken_app=_controller()
        )
        self.bridge.setup_controllers(cfg.CONF)
        self.bridge.setup_default_table()
        api = _from_agent('ovs_agent_extension_api').OVSAgentExtensionAPI
        qos_driver = _from_agent('extension_drivers.qos_driver')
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

    def _back_to_plain_switching(self):
        self.switch.vsctl('del-controller', 'br-int')
        self.switch.ofctl('del-flows', 'br-int')
        self.switch.ofctl('add-flow', 'br-int', 'priority=0,actions=normal')
