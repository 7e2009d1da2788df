# SPDX-License-Identifier: Apache-2.0
"""The OpenFlow controller of Neutron's agent, without the agent."""

import functools
import importlib
import os
import threading

_AGENT = 'neutron.plugins.ml2.drivers.openvswitch.agent'
#: Where the agent listens by default.
ADDRESS, PORT = '127.0.0.1', 6633


def from_agent(module):
    # os-ken reads this when it is first imported.
    os.environ['OSKEN_HUB_TYPE'] = 'native'
    return importlib.import_module(f'{_AGENT}.{module}')


@functools.cache
def controller():
    """Listen on the lab's loopback, for as long as the process lives."""
    from_agent('openflow.native.br_int')
    from os_ken import cfg as os_ken_cfg
    from os_ken.base import app_manager

    manager = app_manager.AppManager.get_instance()
    manager.load_apps(['os_ken.app.ofctl.service'])
    os_ken_cfg.CONF.set_override('ofp_listen_host', ADDRESS)
    os_ken_cfg.CONF.set_override('ofp_tcp_listen_port', PORT)
    # Threads that a daemon thread starts do not keep the process alive.
    starter = threading.Thread(
        target=manager.instantiate_apps,
        kwargs=manager.create_contexts(),
        daemon=True,
    )
    starter.start()
    starter.join()
    return manager.applications['ofctl_service']


def back_to_plain_switching(switch):
    """Take br-int's controller away, and the flows that it left."""
    switch.vsctl('del-controller', 'br-int')
    switch.ofctl('del-flows', 'br-int')
    switch.ofctl('add-flow', 'br-int', 'priority=0,actions=normal')
