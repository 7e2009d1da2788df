# SPDX-License-Identifier: Apache-2.0
"""Lets a firewall driver run without Neutron's agent."""

import subprocess

from neutron.conf.agent import common as agent_options
from neutron.conf.agent import securitygroups_rpc as firewall_options
import neutron.privileged
from neutron.privileged.agent.linux import utils as privileged_utils
from oslo_config import cfg


def work_without_agent() -> None:
    """Set Neutron up for a firewall driver, in a process that is root."""
    agent_options.register_root_helper(cfg.CONF)
    agent_options.register_agent_state_opts_helper(cfg.CONF)
    firewall_options.register_securitygroups_opts()
    cfg.CONF.set_override('root_helper', '', group='AGENT')
    # A helper would import Neutron again.
    neutron.privileged.default.set_client_mode(False)
    # Neutron 22 has eventlet's there, which fails in an unpatched process.
    privileged_utils.subprocess = subprocess
