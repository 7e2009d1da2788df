# SPDX-License-Identifier: Apache-2.0
"""Reads nova.conf, and gets root as nova-compute does, without importing it.

Importing Nova would take seconds.
"""

from collections.abc import Sequence
import os

from oslo_config import cfg
from oslo_privsep import daemon
from oslo_privsep import priv_context

from os_vif_internalport import exception
from os_vif_internalport.host import privileged

DRIVER = 'internalport.InternalPortDriver'


def load(config_files: Sequence[str], config_dirs: Sequence[str]) -> None:
    """Read these, or else the files that nova-compute reads by default."""
    args = [f'--config-file={name}' for name in config_files]
    args += [f'--config-dir={name}' for name in config_dirs]
    cfg.CONF.register_opts(
        [
            cfg.StrOpt('compute_driver'),
            cfg.StrOpt('rootwrap_config', default='/etc/nova/rootwrap.conf'),
        ]
    )
    cfg.CONF.register_opt(
        cfg.BoolOpt('disable_rootwrap', default=False), group='workarounds'
    )
    cfg.CONF(args, project='nova', prog='nova-compute')
    if not (cfg.CONF.config_file or cfg.CONF.config_dir):
        raise exception.Error('found no nova.conf: name it with --config-file')


def names_our_driver() -> bool:
    return bool(cfg.CONF.compute_driver == DRIVER)


def root_helper() -> list[str]:
    if cfg.CONF.workarounds.disable_rootwrap:
        return ['sudo']
    return ['sudo', 'nova-rootwrap', cfg.CONF.rootwrap_config]


def start_privsep() -> None:
    """Start the daemon. Call this before any thread is started."""
    priv_context.init(root_helper())
    is_root = os.geteuid() == 0
    method = priv_context.Method
    try:
        privileged.context.start(method.FORK if is_root else method.ROOTWRAP)
    except (OSError, daemon.FailedToDropPrivileges) as error:
        raise exception.HostError(
            f'could not get root through "{" ".join(root_helper())}" '
            f'({error}). Run this as root, or as the user of nova-compute'
        ) from error
