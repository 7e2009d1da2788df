# SPDX-License-Identifier: Apache-2.0
"""Security groups, written by Neutron's own driver or by ours.

The driver's tests import this on Python 3.9 too.
"""

from __future__ import annotations

from collections.abc import Iterable
from collections.abc import Sequence
import concurrent.futures
import dataclasses
import ipaddress
import pathlib
import random
import re
import subprocess
import threading
from typing import Any
from typing import Literal
import uuid

from neutron import privileged
from neutron.agent import firewall as drivers
from neutron.agent.linux import ip_conntrack
from oslo_concurrency import lockutils
from oslo_privsep import priv_context
import tenacity

from os_vif_internalport.bench.lab.sandbox import errors
from os_vif_internalport.bench.lab.sandbox import namespaces
from os_vif_internalport.bench.lab.sandbox import programs
from os_vif_internalport.bpf import heartbeat
from os_vif_internalport.bpf import hooks
from os_vif_internalport.iptables.driver import vlan_guard
from os_vif_internalport.neutron import standalone

STOCK = 'iptables_hybrid'
INDEXED = 'iptables_hybrid_indexed'
BPF = 'bpf_hybrid'
NATIVE = 'openvswitch'
# Longer than any run.
BPF_HEARTBEAT_S = 7 * 24 * 3600


@dataclasses.dataclass(frozen=True)
class Rule:
    """A security-group rule: it allows, and all else is dropped."""

    direction: Literal['ingress', 'egress']
    ethertype: Literal['IPv4', 'IPv6'] = 'IPv4'
    protocol: str | None = None
    port_range: tuple[int, int] | None = None
    remote_cidr: str | None = None


ALLOW_EGRESS = (Rule('egress', 'IPv4'), Rule('egress', 'IPv6'))


@dataclasses.dataclass(frozen=True)
class Port:
    """A Neutron port. Its addresses may have prefix lengths."""

    port_id: str
    network_id: str
    mac: str
    addresses: Sequence[str]
    rules: Sequence[Rule]
    #: Its network's, on br-int.
    vlan: int = 1
    network_type: str = 'vxlan'


@dataclasses.dataclass(frozen=True)
class Agent:
    """What the agent would tell its driver, beside the guests' ports."""

    #: The ids of routers' ports.
    trusted: Sequence[str] = ()
    #: Without it, the native firewall floods what is for a router.
    is_egress_direct: bool = False
    #: The option ``bpf_bypass``, and the ids of ports that must get it.
    bypass: Literal['none', 'host', 'all'] = 'none'
    bypassing: Sequence[str] = ()


def neighbours(
    count: int, rules: Sequence[Rule], besides: Sequence[Port] = ()
) -> list[Port]:
    """Return ports to fill a host's chains with, the same ones each time."""
    chance = random.Random(0)
    taken = {cidr.partition('/')[0] for p in besides for cidr in p.addresses}
    subnet = (f'192.0.2.{host}' for host in range(3, 255))
    free = [address for address in subnet if address not in taken]
    chance.shuffle(free)
    return [
        Port(
            port_id=str(uuid.UUID(int=chance.getrandbits(128), version=4)),
            network_id='neighbours',
            mac='fa:16:3e:' + chance.randbytes(3).hex(':'),
            addresses=[free[number % len(free)]],
            rules=rules,
        )
        for number in range(count)
    ]


class Firewall:
    """The driver, in this network namespace. Keep to one at a time.

    The driver picks the conntrack zones: one for each port. As a context
    manager, this removes its ports' rules on exit.
    """

    def __init__(
        self, driver_name: str = STOCK, has_daemon: bool = False
    ) -> None:
        namespaces.require_inside()
        programs.require('iptables-restore', 'conntrack', 'sysctl')
        if not pathlib.Path('/proc/sys/net/bridge').is_dir():
            raise errors.LabError(
                'security groups need the kernel module br_netfilter'
            )
        configure()
        if has_daemon:
            fork_daemon()
        self.driver = new_driver(driver_name)

    def __enter__(self) -> Firewall:
        return self

    def __exit__(self, *exc_info: object) -> None:
        with self.driver.defer_apply():
            for port in self.driver.ports.values():
                self.driver.remove_port_filter(port)

    def apply(self, ports: Iterable[Port]) -> None:
        """Filter these ports, replacing any rules that they had."""
        with self.driver.defer_apply():
            for port in ports:
                if port.port_id in self.driver.ports:
                    self.driver.update_port_filter(as_device(port))
                else:
                    self.driver.prepare_port_filter(as_device(port))


def secure(driver_name: str, ports: Iterable[Port]) -> None:
    """Filter ports for good, with the index if that driver is to have one."""
    # No agent stays to renew it.
    heartbeat.VALID_S = BPF_HEARTBEAT_S
    Firewall(driver_name).apply(ports)
    if driver_name == BPF:
        await_shortcuts()
    if driver_name == INDEXED:
        saved = programs.run('iptables-save')
        states = re.findall('internalport: ([^"]*)', saved)
        if set(states) != {'indexed'}:
            raise errors.LabError(f'the firewall is not indexed: {states}')
        # As the agent would, this keeps the driver's table and so its cost.
        owners = [owner.fileno() for owner in vlan_guard.owners]
        subprocess.run(
            ['setsid', '--fork', 'sleep', 'infinity'],
            pass_fds=owners,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            check=True,
        )


@tenacity.retry(
    retry=tenacity.retry_if_exception_type(errors.LabError),
    wait=tenacity.wait_fixed(0.5),
    stop=tenacity.stop_after_attempt(240),
    reraise=True,
)
def await_shortcuts() -> None:
    for found in map(hooks.devices, hooks.short_ids()):
        if found.tap and not hooks.attached(found.tap, *hooks.TAP):
            raise errors.LabError('a tap has not got its BPF program')


def configure() -> None:
    standalone.work_without_agent()
    lockutils.set_defaults('/run/lock')


def fork_daemon() -> None:
    """Have privileged calls cross to another process, as an agent's do."""
    privileged.default.set_client_mode(True)
    privileged.default.start(priv_context.Method.FORK)


def new_driver(name: str, *arguments: object) -> Any:
    # Neutron would hand the new driver the last one's ports and zones.
    ip_conntrack.CONTRACK_MGRS.clear()
    # The driver starts a thread that never ends. Started from a daemon
    # thread it is one too, and so lets the process exit.
    driver: concurrent.futures.Future[Any] = concurrent.futures.Future()

    def build() -> None:
        try:
            driver.set_result(
                drivers.load_firewall_driver_class(name)(*arguments)
            )
        except Exception as error:
            driver.set_exception(error)

    threading.Thread(target=build, daemon=True).start()
    return driver.result()


def as_device(port: Port) -> dict[str, object]:
    return {
        'device': port.port_id,
        'device_owner': 'compute:nova',
        'network_id': port.network_id,
        'mac_address': port.mac,
        'fixed_ips': [
            str(ipaddress.ip_interface(cidr).ip) for cidr in port.addresses
        ],
        'security_group_rules': [_as_rule(rule) for rule in port.rules],
    }


def _as_rule(rule: Rule) -> dict[str, object]:
    low, high = rule.port_range or (None, None)
    remote = 'source' if rule.direction == 'ingress' else 'dest'
    return {
        'direction': rule.direction,
        'ethertype': rule.ethertype,
        'protocol': rule.protocol,
        'port_range_min': low,
        'port_range_max': high,
        f'{remote}_ip_prefix': rule.remote_cidr,
    }
