# SPDX-License-Identifier: Apache-2.0
"""Our options, and those that we share with the stock plugin."""

from __future__ import annotations

import dataclasses
import math
from typing import Any

from oslo_config import cfg

from os_vif_internalport import firewall
from os_vif_internalport.host import host as host_
from os_vif_internalport.wiring import identity

GROUP = 'os_vif_internalport'

OPTS: list[cfg.Opt] = [
    cfg.StrOpt(
        'link_type',
        default=identity.Kind.INTERNAL.value,
        choices=[
            (identity.Kind.INTERNAL.value, 'An OVS internal port.'),
            (identity.Kind.VETH.value, 'A veth pair, as stock os-vif makes.'),
        ],
        help='The kind of link that joins the Linux bridge of a new hybrid '
        'port to Open vSwitch. A port that the host already knows keeps '
        'its kind. All other settings are read from ``[os_vif_ovs]``.',
    ),
    cfg.StrOpt(
        'metrics_file',
        sample_default='/var/lib/prometheus/node-exporter/internalport.prom',
        help='Where the watcher in nova-compute writes its metrics, for '
        "node_exporter's textfile collector. The folder must be writable by "
        "nova-compute's user. By default none are written.",
    ),
]

# Stock's time-out of 0 means "for ever", which ovsdbapp cannot be told.
_FOR_EVER_S = 7 * 24 * 3600


@dataclasses.dataclass(frozen=True)
class Settings:
    link_type: identity.Kind
    metrics_file: str | None
    ovsdb_connection: str
    timeout_s: float
    #: Nova's, where there is a Nova.
    instances_path: str | None

    @property
    def default_mtu(self) -> int:
        return int(_stock().network_device_mtu)

    @property
    def isolate_vif(self) -> bool:
        return bool(_stock().isolate_vif)

    @property
    def qos_type(self) -> str | None:
        # os-vif has it from 3.2 on.
        return getattr(_stock(), 'default_qos_type', None)

    def host(self, max_wait_s: float = math.inf) -> host_.Host:
        return host_.get(
            self.ovsdb_connection,
            min(self.timeout_s, max_wait_s),
            self.instances_path,
        )


def read() -> Settings:
    """Return the settings in force."""
    stock = _stock()
    return with_access(
        stock.ovsdb_connection,
        stock.ovs_vsctl_timeout,
        getattr(cfg.CONF, 'instances_path', None),
    )


def with_access(
    ovsdb_connection: str, timeout_s: float, instances_path: str | None
) -> Settings:
    """The same, without the time that it takes to import the stock plugin."""
    cfg.CONF.register_opts(OPTS, group=GROUP)
    return Settings(
        link_type=identity.Kind(cfg.CONF[GROUP].link_type),
        metrics_file=cfg.CONF[GROUP].metrics_file,
        ovsdb_connection=ovsdb_connection,
        timeout_s=timeout_s or _FOR_EVER_S,
        instances_path=instances_path,
    )


def _stock() -> Any:
    from vif_plug_ovs import ovs

    return ovs.OvsPlugin.load('ovs').config


def list_opts() -> list[tuple[str, list[cfg.Opt]]]:
    """The entry point of ``oslo-config-generator``."""
    agents = [o for each in firewall.DRIVERS.values() for o in each.options]
    return [(GROUP, OPTS), ('securitygroup', agents)]
