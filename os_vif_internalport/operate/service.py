# SPDX-License-Identifier: Apache-2.0
"""The service in whose place a command works: nova-compute, or the agent.

A command reads that service's files, and gets root as it does. It imports
neither Nova nor Neutron, which would take seconds.
"""

from __future__ import annotations

from collections.abc import Sequence
import dataclasses
import os
import shlex
from typing import Any

from oslo_config import cfg
from oslo_privsep import daemon
from oslo_privsep import priv_context

from os_vif_internalport import conf
from os_vif_internalport import exception
from os_vif_internalport.kernel import privileged
from os_vif_internalport.operate import agent_conf

DRIVER = 'internalport.InternalPortDriver'

_NOVA: dict[str, Any] = {'project': 'nova', 'prog': 'nova-compute'}
# Importing the stock plugin for its two would be a third of a command's time.
_OPTS: dict[str | None, list[cfg.Opt]] = {
    None: [
        cfg.StrOpt('compute_driver'),
        cfg.StrOpt('state_path', default='/var/lib/nova'),
        cfg.StrOpt('instances_path', default='$state_path/instances'),
        cfg.StrOpt('rootwrap_config', default='/etc/nova/rootwrap.conf'),
    ],
    'workarounds': [cfg.BoolOpt('disable_rootwrap', default=False)],
    'os_vif_ovs': [
        cfg.StrOpt('ovsdb_connection'),
        cfg.IntOpt('ovs_vsctl_timeout', default=120),
    ],
    'OVS': [cfg.StrOpt('ovsdb_connection', default='tcp:127.0.0.1:6640')],
    'AGENT': [cfg.StrOpt('root_helper')],
}


@dataclasses.dataclass(frozen=True)
class Service:
    settings: conf.Settings
    root_helper: list[str]
    compute_driver: str | None

    def start_privsep(self) -> None:
        """Start the daemon. Call this before any thread is started."""
        priv_context.init(self.root_helper)
        method = priv_context.Method
        try:
            privileged.context.start(
                method.FORK if os.geteuid() == 0 else method.ROOTWRAP
            )
        except (OSError, daemon.FailedToDropPrivileges) as error:
            raise exception.HostError(
                f'could not get root through "{" ".join(self.root_helper)}" '
                f'({error}). Run this as root, or as the user of the service'
            ) from error


def load(
    files: Sequence[str],
    folders: Sequence[str] = (),
    agent_files: Sequence[str] = (),
) -> Service:
    """Read these. Or else nova-compute's usual ones, or else the agent's."""
    novas = cfg.find_config_files(**_NOVA)
    is_agent = not (
        files or folders or any(os.access(name, os.R_OK) for name in novas)
    )
    if is_agent and not (files := agent_files or agent_conf.usual_files()):
        raise exception.Error(
            "found no settings of nova-compute or of Neutron's agent: name "
            'them with --config-file or --agent-config-file'
        )
    args = [f'--config-file={name}' for name in files]
    args += [f'--config-dir={name}' for name in folders]
    found = cfg.ConfigOpts()
    for group, opts in _OPTS.items():
        found.register_opts(opts, group)
    # privsep and the stock plugin read the global one.
    for each in (found, cfg.CONF):
        each(args, **_NOVA)

    if is_agent or found.AGENT.root_helper:
        root_helper = shlex.split(found.AGENT.root_helper or 'sudo')
    elif found.workarounds.disable_rootwrap:
        root_helper = ['sudo']
    else:
        root_helper = ['sudo', 'nova-rootwrap', found.rootwrap_config]
    stock = found.os_vif_ovs
    settings = conf.with_access(
        stock.ovsdb_connection or found.OVS.ovsdb_connection,
        stock.ovs_vsctl_timeout,
        None if is_agent else found.instances_path,
    )
    return Service(settings, root_helper, found.compute_driver)
