# SPDX-License-Identifier: Apache-2.0
"""``firewall_driver = bpf_hybrid``.

This half keeps what the agent has said, and passes on what has changed.
"""

from __future__ import annotations

from collections.abc import Collection
from collections.abc import Iterable
from collections.abc import Mapping
import json
from typing import Any

from neutron.agent import firewall
from neutron.agent.linux import iptables_manager
from oslo_config import cfg
from oslo_log import log as logging
from oslo_utils import netutils

from os_vif_internalport.bpf import guard
from os_vif_internalport.neutron import bpf_privileged

LOG = logging.getLogger(__name__)

OPTIONS = [
    cfg.IntOpt(
        'bpf_connections_per_port',
        default=65536,
        min=64,
        max=1 << 24,
        help="The places in a port's table of connections, rounded up to a "
        "power of two. Each takes 76 bytes of the kernel's memory. A port "
        'keeps its table until it is unplugged.',
    ),
    cfg.StrOpt(
        'bpf_metrics_file',
        help="A file for node_exporter's textfile collector, with each "
        "port's drops by cause.",
    ),
]
_STEM_LENGTH = 11
_FIELDS = (
    'allowed_address_pairs',
    'device',
    'device_owner',
    'fixed_ips',
    'mac_address',
    'port_security_enabled',
    'security_group_rules',
    'security_groups',
)
_REMOTES = ('remote_group_id', 'remote_address_group_id')
_OUR_BRIDGES = f'-i qbr+ -m devgroup --src-group {guard.FILTERED_GROUP:#x}'
_NEEDLESS = (
    ('filter', 'INPUT'),
    ('filter', 'OUTPUT'),
    ('nat', 'PREROUTING'),
    ('raw', 'OUTPUT'),
)


class BpfHybridFirewallDriver(firewall.FirewallDriver):  # type: ignore[misc]
    OVS_HYBRID_PLUG_REQUIRED = True

    def __init__(self) -> None:
        cfg.CONF.register_opts(OPTIONS, 'SECURITYGROUP')
        self._ports: dict[str, dict[str, Any]] = {}
        self.trusted_ports: set[str] = set()
        self._rules: dict[str, list[dict[str, Any]]] = {}
        self._members: dict[str, dict[str, list[str]]] = {}
        # Copies, as text, to tell what has changed.
        self._port_texts: dict[str, str] = {}
        self._rule_texts: dict[str, str] = {}
        self._changed_ports: set[str] = set()
        self._changed_members: set[str] = set()
        # The agent takes a port up anew whenever it has been plugged anew.
        self._taken_up: set[str] = set()
        self._is_deferred = False
        self._has_taken_over = False
        self._start()

    @property
    def ports(self) -> dict[str, dict[str, Any]]:
        return dict(self._ports)

    def prepare_port_filter(self, port: dict[str, Any]) -> None:
        self._take_up([port['device']])
        self._set_port(port)

    def update_port_filter(self, port: dict[str, Any]) -> None:
        if port['device'] in self._ports:
            self._set_port(port)

    def remove_port_filter(self, port: dict[str, Any]) -> None:
        if self._ports.pop(port['device'], None):
            del self._port_texts[port['device']]
            self._changed_ports.add(port['device'])
            self.trusted_ports.discard(port['device'])
            self._apply()

    def process_trusted_ports(self, port_ids: Iterable[str]) -> None:
        given = set(port_ids)
        self.trusted_ports |= given
        self._take_up(given)
        self._apply()

    def remove_trusted_ports(self, port_ids: Iterable[str]) -> None:
        gone = self.trusted_ports.intersection(port_ids)
        self.trusted_ports -= gone
        self._changed_ports |= gone
        self._apply()

    def update_security_group_rules(
        self, sg_id: str, rules: list[dict[str, Any]]
    ) -> None:
        text = _text(rules)
        if text != self._rule_texts.get(sg_id):
            self._rules[sg_id], self._rule_texts[sg_id] = (
                json.loads(text),
                text,
            )
            self._changed_ports.update(
                port_id
                for port_id, port in self._ports.items()
                if sg_id in _groups(port)
            )

    def update_security_group_members(
        self, sg_id: str, ips: Mapping[str, Iterable[tuple[str, str | None]]]
    ) -> None:
        # The agent names only the IP versions that its ports' rules ask for.
        known = self._members.setdefault(sg_id, {})
        for version, pairs in ips.items():
            addresses = sorted(str(address) for address, _mac in pairs)
            if addresses != known.get(version):
                known[version] = addresses
                self._changed_members.add(sg_id)

    def security_group_updated(self, *args: Any, **kwargs: Any) -> None:
        """Nothing to note: any change has connections face the rules again."""

    def filter_defer_apply_on(self) -> None:
        self._is_deferred = True

    def filter_defer_apply_off(self) -> None:
        self._is_deferred = False
        self._apply()

    def _take_up(self, port_ids: Collection[str]) -> None:
        self._taken_up.update(port_ids)
        self._changed_ports.update(port_ids)

    def _set_port(self, port: dict[str, Any]) -> None:
        port_id = port['device']
        self._ports[port_id] = port
        text = _text({k: port[k] for k in _FIELDS if port.get(k) is not None})
        if text != self._port_texts.get(port_id):
            self._port_texts[port_id] = text
            self._changed_ports.add(port_id)
        self._apply()

    def _start(self) -> None:
        conf = cfg.CONF.SECURITYGROUP
        try:
            bpf_privileged.start(
                conf.bpf_connections_per_port, conf.bpf_metrics_file
            )
        except OSError as error:
            raise RuntimeError(
                f'firewall_driver = bpf_hybrid cannot run on this host, whose '
                f'rules stay as they are: {error}'
            ) from error

    def _apply(self) -> None:
        if self._is_deferred:
            return
        if self._changed_ports or self._changed_members:
            while not bpf_privileged.apply(self._changes()):
                self._start()
                self._changed_ports.update(self._ports, self.trusted_ports)
                self._has_taken_over = False
            self._changed_ports.clear()
            self._changed_members.clear()
            self._taken_up.clear()
            self._forget_unused_groups()
        if not self._has_taken_over and (self._ports or self.trusted_ports):
            bpf_privileged.begin_takeover()
            _replace_iptables_rules()
            bpf_privileged.end_takeover()
            self._has_taken_over = True

    def _changes(self) -> str:
        ports: dict[str, object] = {}
        # Removals first, in case that a new port's id begins alike.
        for port_id in sorted(
            self._changed_ports, key=self._ports.__contains__
        ):
            stem = port_id[:_STEM_LENGTH]
            if port_id in self._ports:
                ports[stem] = json.loads(self._port_texts[port_id])
            elif port_id in self.trusted_ports:
                ports[stem] = {'port_security_enabled': False}
            else:
                ports[stem] = None
        groups, remotes = self._needs(self._changed_ports & self._ports.keys())
        members = {
            name: sum(self._members.get(name, {}).values(), [])
            for name in remotes | self._changed_members
        }
        rules = {name: self._rules.get(name, []) for name in groups}
        taken_up = {port_id[:_STEM_LENGTH] for port_id in self._taken_up}
        return _text(
            {
                'ports': ports,
                'groups': rules,
                'members': members,
                'taken_up': [stem for stem in taken_up if ports[stem]],
            }
        )

    def _needs(self, port_ids: Iterable[str]) -> tuple[set[str], set[str]]:
        """Return the ports' groups, and the groups that their rules name."""
        groups = {g for each in port_ids for g in _groups(self._ports[each])}
        remotes = {
            rule.get(key)
            for name in groups
            for rule in self._rules.get(name, ())
            for key in _REMOTES
        }
        return groups, {name for name in remotes if name}

    def _forget_unused_groups(self) -> None:
        groups, remotes = self._needs(self._ports)
        for name in self._rules.keys() - groups:
            del self._rules[name], self._rule_texts[name]
        for name in self._members.keys() - remotes:
            del self._members[name]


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


def _groups(port: Mapping[str, Any]) -> Iterable[str]:
    return port.get('security_groups') or ()


def _text(value: object) -> str:
    return json.dumps(value, default=str)
