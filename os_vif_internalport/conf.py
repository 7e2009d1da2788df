# SPDX-License-Identifier: Apache-2.0
"""Our options, and those that we share with the stock plugin."""

from __future__ import annotations

import dataclasses
import math

from oslo_config import cfg
from vif_plug_ovs import ovs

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
    default_mtu: int
    isolate_vif: bool
    qos_type: str | None

    def host(self, max_wait_s: float = math.inf) -> host_.Host:
        return host_.get(
            self.ovsdb_connection, min(self.timeout_s, max_wait_s)
        )


def read() -> Settings:
    """Return the settings in force."""
    cfg.CONF.register_opts(OPTS, group=GROUP)
    stock = ovs.OvsPlugin.load('ovs').config
    return Settings(
        link_type=identity.Kind(cfg.CONF[GROUP].link_type),
        metrics_file=cfg.CONF[GROUP].metrics_file,
        ovsdb_connection=stock.ovsdb_connection,
        timeout_s=stock.ovs_vsctl_timeout or _FOR_EVER_S,
        default_mtu=stock.network_device_mtu,
        isolate_vif=stock.isolate_vif,
        qos_type=stock.default_qos_type,
    )


def list_opts() -> list[tuple[str, list[cfg.Opt]]]:
    """The entry point of ``oslo-config-generator``."""
    return [(GROUP, OPTS)]
