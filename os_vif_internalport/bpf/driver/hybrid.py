# SPDX-License-Identifier: Apache-2.0
"""``firewall_driver = bpf_hybrid``.

This half runs in the agent. It passes on what has changed, and keeps the other
half running.
"""

from __future__ import annotations

from collections.abc import Iterable
from collections.abc import Iterator
from collections.abc import Mapping
import contextlib
import itertools
import json
import os
import threading
from typing import Any

from neutron.agent import firewall
from neutron.agent.linux import iptables_manager
from neutron.conf.agent import ovsdb_api
from oslo_config import cfg
from oslo_log import log as logging
from oslo_utils import netutils

from os_vif_internalport import names
from os_vif_internalport.bpf import hooks
from os_vif_internalport.bpf import options
from os_vif_internalport.bpf.driver import changes
from os_vif_internalport.bpf.driver import daemon
from os_vif_internalport.bpf.driver import trunk_watch
from os_vif_internalport.bpf.driver.log import catalogue
from os_vif_internalport.bpf.driver.log import recorder
from os_vif_internalport.contract import trunks
from os_vif_internalport.kernel import device_groups

LOG = logging.getLogger(__name__)

_SUPERVISION_S = 2
_TRUSTED = {'port_security_enabled': False}
_FIELDS = (
    'allowed_address_pairs',
    'device_owner',
    'fixed_ips',
    'mac_address',
    'port_security_enabled',
    'security_group_rules',
    'security_groups',
)
_OUR_BRIDGES = f'-i qbr+ -m devgroup --src-group {device_groups.FILTERED:#x}'
_NEEDLESS = (
    ('filter', 'INPUT'),
    ('filter', 'OUTPUT'),
    ('nat', 'PREROUTING'),
    ('raw', 'OUTPUT'),
)


class BpfHybridFirewallDriver(firewall.FirewallDriver):  # type: ignore[misc]
    OVS_HYBRID_PLUG_REQUIRED = True

    def __init__(self, integration_bridge: Any = None) -> None:
        cfg.CONF.register_opts(options.OPTIONS, options.GROUP)
        self._ports: dict[str, dict[str, Any]] = {}
        self.trusted_ports: set[str] = set()
        self._changes = changes.Changes()
        self._logs = catalogue.Catalogue()
        self._lock = threading.RLock()
        #: While a batch is open, the groups that were known before it.
        self._before_batch: set[str | changes.Remote] | None = None
        self._has_taken_over = False
        #: The last apply failed, or went to a daemon that has died since.
        self._is_behind = False
        #: As the daemon has them, or None if it may have any.
        self._trunks: trunks.Trunks | None = None
        # Without security groups, the agent gives no port any rules.
        self._is_enabled = cfg.CONF.SECURITYGROUP.enable_security_group
        if not self._is_enabled:
            if count := daemon.free_all_ports():
                LOG.warning('%d ports are no longer filtered', count)
            return
        self._watch = trunk_watch.Watch(integration_bridge, self._send_trunks)
        self._start()
        threading.Thread(target=self._supervise, daemon=True).start()

    @property
    def ports(self) -> dict[str, dict[str, Any]]:
        return dict(self._ports)

    def prepare_port_filter(self, port: dict[str, Any]) -> None:
        with self._changing():
            self._changes.taken_up.add(port['device'])
            self._set_port(port)

    def update_port_filter(self, port: dict[str, Any]) -> None:
        if port['device'] in self._ports:
            with self._changing():
                self._set_port(port)
        # Stock ignores a port that the agent left out when it came, and so
        # leaves it open. Here it would stay closed, or keep old rules.
        elif self._is_plugged(port['device']):
            self.prepare_port_filter(port)

    def remove_port_filter(self, port: dict[str, Any]) -> None:
        with self._changing():
            if self._ports.pop(port['device'], None):
                del self._changes.ports.now[port['device']]
                self.trusted_ports.discard(port['device'])

    def process_trusted_ports(self, port_ids: Iterable[str]) -> None:
        with self._changing():
            for port_id in port_ids:
                self.trusted_ports.add(port_id)
                self._changes.taken_up.add(port_id)
                if port_id not in self._ports:
                    self._changes.ports.set(port_id, _TRUSTED)

    def remove_trusted_ports(self, port_ids: Iterable[str]) -> None:
        with self._changing():
            gone = self.trusted_ports.intersection(port_ids)
            self.trusted_ports -= gone
            for port_id in gone - self._ports.keys():
                del self._changes.ports.now[port_id]

    def update_security_group_rules(
        self, sg_id: str, rules: list[dict[str, Any]]
    ) -> None:
        with self._lock:
            self._changes.set_group(sg_id, rules)

    def update_security_group_members(
        self, sg_id: str, ips: Mapping[str, Iterable[tuple[str, str | None]]]
    ) -> None:
        # The agent names only the IP versions that its ports' rules ask for.
        with self._lock:
            for version, pairs in ips.items():
                addresses = frozenset([str(address) for address, _ in pairs])
                self._changes.members.set((sg_id, version), addresses)

    def security_group_updated(self, *args: Any, **kwargs: Any) -> None:
        """Nothing to note: any change has connections face the rules again."""

    def set_logs(self, logs: catalogue.Catalogue) -> None:
        with self._changing():
            self._logs = logs
            for port in self.ports.values():
                self._set_port(port)

    def collect_log(self, per_second: int, burst: int) -> recorder.Collected:
        # Or two threads might each replace a dead daemon.
        with self._lock:
            return daemon.collect_log(per_second, burst)

    def filter_defer_apply_on(self) -> None:
        with self._lock:
            self._before_batch = self._changes.known()

    def filter_defer_apply_off(self) -> None:
        with self._changing():
            # As under stock, what comes before its use lasts another batch.
            self._changes.forget_unused(self._before_batch or ())
            self._before_batch = None

    @contextlib.contextmanager
    def _changing(self) -> Iterator[None]:
        with self._lock:
            yield
            # Even a driver that is not enabled is told of removals.
            if self._is_enabled and self._before_batch is None:
                self._apply()

    def _is_plugged(self, port_id: str) -> bool:
        with self._lock:
            subports = itertools.chain(*(self._trunks or {}).values())
        return bool(hooks.devices(names.short_id(port_id)).qvb) or any(
            each.port_id == port_id for each in subports
        )

    def _set_port(self, port: dict[str, Any]) -> None:
        self._ports[port['device']] = port
        fields = {k: port[k] for k in _FIELDS if port.get(k) is not None}
        fields |= self._logs.fields_of(port)
        self._changes.ports.set(port['device'], fields)

    def _start(self) -> None:
        conf = cfg.CONF.SECURITYGROUP
        self._trunks = self._watch.read()
        bypass = None
        if conf.bpf_bypass != 'none':
            ovsdb_api.register_ovsdb_api_opts()
            bypass = [conf.bpf_bypass, cfg.CONF.OVS.ovsdb_connection]
        try:
            daemon.start(
                os.getpid(),
                conf.bpf_connections_per_port,
                conf.bpf_connections_per_host,
                conf.bpf_metrics_file,
                json.dumps(self._trunks),
                bypass,
            )
        except OSError as error:
            raise RuntimeError(
                f'firewall_driver = bpf_hybrid cannot run on this host, whose '
                f'rules stay as they are: {error}'
            ) from error

    def _supervise(self) -> None:
        """Or a dead daemon would stay so until some port changed."""
        while True:
            is_rewired = self._watch.changed.wait(_SUPERVISION_S)
            try:
                with self._lock:
                    if is_rewired or self._trunks is None:
                        self._watch.changed.clear()
                        self._send_trunks()
                    self._revive()
                    if self._is_behind and self._before_batch is None:
                        self._apply()
            except Exception:
                LOG.exception('The BPF firewall is down, and is tried again')

    def _revive(self) -> None:
        if not daemon.is_started():
            LOG.warning('The privsep daemon has died. Starting the firewall')
            self._changes.note_lost()
            self._has_taken_over, self._is_behind = False, True
            self._start()

    def _send_trunks(self) -> None:
        with self._lock:
            self._revive()
            sent, self._trunks = self._trunks, None
            if (now := self._watch.read()) != sent:
                daemon.set_trunks(json.dumps(now))
            self._trunks = now

    def _apply(self) -> None:
        self._is_behind = True
        # The agent binds a subport only after this.
        self._send_trunks()
        if message := self._changes.message():
            try:
                daemon.apply(message)
            except Exception:
                self._changes.note_lost()
                raise
            self._changes.note_sent()
        if not self._has_taken_over and self._changes.ports.now:
            daemon.begin_takeover()
            _replace_iptables_rules()
            daemon.end_takeover()
            self._has_taken_over = True
        self._is_behind = False


def _replace_iptables_rules() -> None:
    """Have iptables let our ports be, if br_netfilter shows it their frames.

    These rules stand in the chains of the agent's iptables driver: they take
    the place of that one's, and it takes their place when it comes back.
    """
    manager = iptables_manager.IptablesManager(
        state_less=True, use_ipv6=netutils.is_ipv6_enabled()
    )
    for tables in (manager.ipv4, manager.ipv6):
        # The host's own packets, such as a tunnel's, would walk these in vain.
        for table, chain in _NEEDLESS:
            # Before Neutron 24, a stateless manager has no nat.
            if table in tables:
                tables[table].empty_chain(chain, wrap=False)
        # By this, nova-compute knows which rules its guard has to follow.
        tables['filter'].add_chain('sg-fallback')
        tables['filter'].add_rule('FORWARD', f'{_OUR_BRIDGES} -j ACCEPT')
        tables['raw'].add_rule('PREROUTING', f'{_OUR_BRIDGES} -j CT --notrack')
    try:
        manager.apply()
    except (OSError, RuntimeError) as error:
        LOG.warning(
            'iptables was left as it is, which matters only if br_netfilter '
            'is loaded: %s',
            error,
        )
