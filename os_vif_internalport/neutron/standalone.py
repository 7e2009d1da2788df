# SPDX-License-Identifier: Apache-2.0
"""Lets a firewall driver run without Neutron's agent."""

import ctypes
import os
import subprocess

from neutron.conf.agent import common as agent_options
from neutron.conf.agent import securitygroups_rpc as firewall_options
import neutron.privileged
from neutron.privileged.agent.linux import utils as privileged_utils
from oslo_config import cfg

_CLONE_NEWNET = 0x40000000


def leave_the_host() -> None:
    """Give this thread, and all that it starts, a network of their own."""
    if ctypes.CDLL(None, use_errno=True).unshare(_CLONE_NEWNET):
        cause = os.strerror(ctypes.get_errno())
        raise OSError(f'cannot make a network namespace: {cause}. Be root')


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
