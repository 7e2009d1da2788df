# SPDX-License-Identifier: Apache-2.0
"""Can this host switch, is it healthy, and can the package be removed?"""

from __future__ import annotations

import collections
from collections.abc import Callable
import dataclasses
import enum
import functools
import platform
import subprocess

from os_vif_internalport import conf
from os_vif_internalport import exception
from os_vif_internalport.host import host as host_
from os_vif_internalport.host import iptables
from os_vif_internalport.host import presence
from os_vif_internalport.host import silence
from os_vif_internalport.host import switch
from os_vif_internalport.host import sysctls
from os_vif_internalport.operate import agent_conf
from os_vif_internalport.operate import network_managers
from os_vif_internalport.operate import nova_conf
from os_vif_internalport.operate import status
from os_vif_internalport.wiring import identity

_NO_AGENT_CONF = "the agent's settings cannot be read: see --agent-config-file"


class Result(enum.StrEnum):
    OK = 'ok'
    WARNING = 'warning'
    FAILED = 'failed'
    UNKNOWN = 'unknown'


@dataclasses.dataclass(frozen=True)
class Finding:
    check: str
    result: Result
    #: What was found. After a failure, also how to mend it.
    detail: str


_Verdict = tuple[Result, str]


class _Unseen(Exception):
    """What a check would look at is out of reach."""


class Checks:
    """Each check is a method, and shares what it has read with the others."""

    def __init__(
        self,
        host: host_.Host,
        settings: conf.Settings,
        agent: agent_conf.AgentConf | None,
    ) -> None:
        self._host = host
        self._settings = settings
        self._agent = agent
        self._failed: set[str] = set()

    def for_the_firewall(self) -> list[Finding]:
        return self._run(
            self.privsep,
            self.ovsdb,
            self.datapath,
            self.agent,
            self.firewall,
            self.firewall_index,
            self.bridge_filtering,
            self.ports,
        )

    def for_switching(self) -> list[Finding]:
        return self.for_the_firewall() + self._run(
            self.isolate_vif,
            self.silence,
            self.network_manager,
            self.bandwidth_limits,
        )

    def for_switched(self) -> list[Finding]:
        return self.for_switching() + self._run(self.running_driver)

    def for_uninstalling(self) -> list[Finding]:
        return self._run(
            self.privsep,
            self.ovsdb,
            self.links,
            self.compute_driver,
            self.firewall_driver,
        )

    def privsep(self) -> _Verdict:
        nova_conf.start_privsep()
        return Result.OK, 'the privileged helper starts'

    def ovsdb(self) -> _Verdict:
        self._host.ovsdb.ping()
        return Result.OK, (
            f'Open vSwitch {self._switch.version or "of an unknown version"} '
            f'answers at {self._settings.ovsdb_connection}'
        )

    def datapath(self) -> _Verdict:
        bridge = self._integration_bridge()
        if not bridge.has_datapath:
            return Result.FAILED, (
                f'{bridge.name} has no working {bridge.datapath_type} '
                'datapath. Load the openvswitch module, and restart Open '
                'vSwitch'
            )
        if bridge.datapath_type != 'system':
            return Result.OK, (
                f'{bridge.name} is in userspace, where an internal port works '
                'but is a tap, and gains nothing'
            )
        return Result.OK, f'{bridge.name} is in Linux {platform.release()}'

    def agent(self) -> _Verdict:
        bridge = self._integration_bridge()
        if not bridge.has_live_controller:
            return Result.FAILED, (
                f'nothing controls {bridge.name}. Start '
                'neutron-openvswitch-agent'
            )
        return Result.OK, f'it is connected to {bridge.name}'

    def firewall(self) -> _Verdict:
        driver = self._agent and self._agent.firewall_driver
        # A class path is OVSHybridIptablesFirewallDriver.
        if self._agent and 'hybrid' not in str(driver).lower():
            return Result.FAILED, (
                f"the agent's firewall_driver is {driver or 'not set'}, so "
                'ports are not hybrid, and this package has nothing to do. '
                'It needs [securitygroup] firewall_driver = iptables_hybrid'
            )
        is_missing = self._status.firewall.layout is iptables.Layout.MISSING
        # Beside the agent's own files, our iptables is the agent's too.
        if is_missing and self._agent and self._status.ports:
            return Result.FAILED, (
                "iptables has no chain of Neutron's, so every port is open. "
                "Restart Neutron's agent"
            )
        if reason := self._status.firewall.unseen_because:
            raise _Unseen(f'{reason}. Until it does, no port can be converted')
        return Result.OK, "Neutron's hybrid firewall is in iptables"

    def firewall_index(self) -> _Verdict:
        firewall = self._status.firewall
        if firewall.unseen_because:
            raise _Unseen(firewall.unseen_because)
        if firewall.flat_because:
            return Result.FAILED, (
                'security groups hold, but with the flat rules, because '
                f'{firewall.flat_because}. Upgrade this package, or go back '
                'to firewall_driver = iptables_hybrid'
            )
        if firewall.layout is iptables.Layout.INDEXED:
            return Result.OK, 'the live chains are indexed'
        if self._agent and self._agent.is_indexed:
            return Result.FAILED, (
                "the rules are still stock's. Restart Neutron's agent"
            )
        return Result.OK, (
            "the rules are stock's, so each port slows every other. "
            'firewall_driver = iptables_hybrid_indexed ends that'
        )

    def bridge_filtering(self) -> _Verdict:
        names = (
            ['iptables', 'ip6tables'] if sysctls.has_ipv6() else ['iptables']
        )
        off = [
            f'net.bridge.bridge-nf-call-{name}=1'
            for name in names
            if sysctls.read(f'bridge/bridge-nf-call-{name}') != '1'
        ]
        if off:
            return Result.FAILED, (
                'bridged traffic bypasses security groups. Load br_netfilter, '
                f'and set the sysctl {" and ".join(off)}'
            )
        return Result.OK, 'bridged traffic passes through iptables'

    def isolate_vif(self) -> _Verdict:
        if not self._settings.isolate_vif:
            return Result.FAILED, (
                'a new port is on every VLAN until the agent binds it. Set '
                '[os_vif_ovs] isolate_vif = true in nova.conf'
            )
        return Result.OK, 'a new port carries nothing until it is bound'

    def silence(self) -> _Verdict:
        self._needs('privsep')
        if not silence.is_loaded():
            return Result.FAILED, (
                "after a reload of Open vSwitch's module, the host would "
                'answer on tenants\' networks. Run "nft -f etc/silence.nft", '
                'and enable etc/internalport-silence.service'
            )
        return Result.OK, 'the host says nothing on a loose qvb device'

    def network_manager(self) -> _Verdict:
        try:
            if claims := list(network_managers.claims()):
                return Result.WARNING, '. '.join(claims)
        except OSError as error:
            raise _Unseen(f'its settings cannot be read: {error}') from error
        return Result.OK, 'none that shows here would claim our devices'

    def bandwidth_limits(self) -> _Verdict:
        mend = (
            'would act the wrong way round on an internal port. '
            + status.use_meters('NAME')
        )
        agent = self._agent
        if agent and agent.has_qos and not agent.limits_with_meters:
            return Result.FAILED, f'without meters, a limit {mend}'
        if limited := sum(p.now.is_limited_by_tc for p in self._status.ports):
            return Result.FAILED, f'the limits of {limited} port(s) {mend}'
        if agent is None:
            raise _Unseen(_NO_AGENT_CONF)
        if not agent.has_qos:
            return Result.OK, 'the agent applies no QoS'
        return Result.OK, (
            'meters hold them, except that an ingress limit misses senders on '
            'the same host and network, as it does over a veth'
        )

    def ports(self) -> _Verdict:
        ports = self._status.ports
        if broken := sum(bool(port.problems) for port in ports):
            return Result.FAILED, (
                f'{broken} of {len(ports)} have a problem. "internalport '
                'status" says how to mend each'
            )
        kinds = collections.Counter(port.now.kind for port in ports)
        return Result.OK, ', '.join(f'{kinds[k]} {k}' for k in identity.Kind)

    def running_driver(self) -> _Verdict:
        if not presence.is_present(presence.DRIVER):
            return Result.FAILED, (
                'nova-compute is down, or runs the stock driver. Set '
                f'compute_driver = {nova_conf.DRIVER}, and restart it'
            )
        return Result.OK, 'nova-compute runs ours'

    def links(self) -> _Verdict:
        ours = [
            port.now.port.port_id
            for port in self._status.ports
            if identity.Kind.INTERNAL in port.now.rows or port.now.has_scaffold
        ]
        if ours:
            return Result.FAILED, (
                f'{len(ours)} port(s), such as {ours[0]}, are not plain '
                'veths. Set [os_vif_internalport] link_type = veth, restart '
                'nova-compute, and run "internalport convert --to veth"'
            )
        return Result.OK, 'every hybrid port is a plain veth'

    def compute_driver(self) -> _Verdict:
        if nova_conf.uses_our_driver():
            return Result.FAILED, (
                'nova-compute would not start without the package. Once every '
                'link is a veth, set compute_driver = libvirt.LibvirtDriver, '
                'and restart it'
            )
        return Result.OK, 'it is not ours'

    def firewall_driver(self) -> _Verdict:
        if self._agent is None:
            if self._status.firewall.unseen_because:
                raise _Unseen(_NO_AGENT_CONF)
            is_ours = self._status.firewall.layout is not iptables.Layout.STOCK
        else:
            is_ours = self._agent.is_indexed
        if is_ours:
            return Result.FAILED, (
                "Neutron's agent would not start without the package. Set "
                'firewall_driver = iptables_hybrid, and restart it'
            )
        return Result.OK, 'it is not ours'

    def _run(self, *checks: Callable[[], _Verdict]) -> list[Finding]:
        findings = []
        for check in checks:
            try:
                result, detail = check()
            except _Unseen as reason:
                result, detail = Result.UNKNOWN, str(reason)
            except exception.HostError as error:
                result, detail = Result.FAILED, str(error)
            if result is Result.FAILED:
                self._failed.add(check.__name__)
            findings.append(Finding(check.__name__, result, detail))
        return findings

    def _needs(self, *checks: str) -> None:
        if failed := self._failed.intersection(checks):
            raise _Unseen(f'it needs {" and ".join(sorted(failed))}')

    @functools.cached_property
    def _switch(self) -> switch.Switch:
        self._needs('ovsdb')
        return self._host.ovsdb.read(switch.read)

    @functools.cached_property
    def _status(self) -> status.Status:
        self._needs('ovsdb', 'privsep')
        try:
            return status.read(self._host)
        except (OSError, subprocess.SubprocessError) as error:
            raise _Unseen(f'the ports cannot be read: {error}') from error

    def _integration_bridge(self) -> switch.Bridge:
        name = self._agent.integration_bridge if self._agent else 'br-int'
        for bridge in self._switch.bridges:
            if bridge.name == name:
                return bridge
        if self._agent is None:
            raise _Unseen(f'there is no {name}, and {_NO_AGENT_CONF}')
        raise exception.HostError(
            f'there is no {name}. Start neutron-openvswitch-agent'
        )
