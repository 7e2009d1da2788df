# SPDX-License-Identifier: Apache-2.0
"""The few settings of Neutron's agent that matter to us."""

from __future__ import annotations

from collections.abc import Sequence
import dataclasses
import os
import pathlib

from oslo_config import cfg

from os_vif_internalport import firewall

# The agent's own file comes last, and so wins.
USUAL_FILES = (
    '/etc/neutron/neutron.conf',
    '/etc/neutron/plugins/ml2/ml2_conf.ini',
    '/etc/neutron/plugins/ml2/openvswitch_agent.ini',
)
# Debian's unit and RDO's have the agent read these after them.
_USUAL_FOLDERS = (
    '/etc/neutron/agent.conf.d',
    '/etc/neutron/conf.d/common',
    '/etc/neutron/conf.d/neutron-openvswitch-agent',
)
# A driver is named by its entry point or by its class.
_OURS = {
    spelling: driver.name
    for driver in firewall.DRIVERS.values()
    for spelling in (driver.name, driver.class_path)
}
_NOT_HYBRID = (
    None,
    '',
    'noop',
    'neutron.agent.firewall.NoopFirewallDriver',
    'iptables',
    'neutron.agent.linux.iptables_firewall.IptablesFirewallDriver',
    'openvswitch',
    'neutron.agent.linux.openvswitch_firewall.OVSFirewallDriver',
)


@dataclasses.dataclass(frozen=True)
class AgentConf:
    integration_bridge: str
    firewall_driver: str | None
    extensions: Sequence[str]
    limits_with_meters: bool

    @property
    def has_qos(self) -> bool:
        return 'qos' in self.extensions

    @property
    def our_driver(self) -> str:
        """Its name, or empty if the driver is not ours."""
        return _OURS.get(self.firewall_driver or '', '')

    @property
    def may_be_hybrid(self) -> bool:
        """Of a driver that we do not know, only its live rules can tell."""
        return self.firewall_driver not in _NOT_HYBRID


def usual_files() -> list[str]:
    """Return those that can be read. Nova's container has none."""
    files = [name for name in USUAL_FILES if os.access(name, os.R_OK)]
    # DevStack has only the ML2 file, but neutron.conf alone says nothing.
    if not set(files) & set(USUAL_FILES[1:]):
        return []
    for folder in map(pathlib.Path, _USUAL_FOLDERS):
        files += map(str, sorted(folder.glob('*.conf')))
    return files


def read(files: Sequence[str]) -> AgentConf | None:
    """Read these files or the usual ones."""
    if not (files := files or usual_files()):
        return None
    conf = cfg.ConfigOpts()
    conf.register_opts(
        [
            cfg.StrOpt('integration_bridge', default='br-int'),
            cfg.BoolOpt('qos_meter_bandwidth', default=False),
        ],
        group='OVS',
    )
    conf.register_opt(cfg.StrOpt('firewall_driver'), group='SECURITYGROUP')
    conf.register_opt(cfg.ListOpt('extensions', default=[]), group='agent')
    conf(
        [f'--config-file={name}' for name in files],
        default_config_dirs=[],
        use_env=False,
    )
    return AgentConf(
        integration_bridge=conf.OVS.integration_bridge,
        firewall_driver=conf.SECURITYGROUP.firewall_driver,
        extensions=conf.agent.extensions,
        limits_with_meters=conf.OVS.qos_meter_bandwidth,
    )
