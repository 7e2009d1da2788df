# SPDX-License-Identifier: Apache-2.0
"""A compute host and its guests: what a fabric is wired on."""

from __future__ import annotations

from collections.abc import Sequence
import functools
import json
from typing import TYPE_CHECKING
import uuid

import os_vif
from os_vif.objects import instance_info
from os_vif.objects import network
from os_vif.objects import vif
from oslo_concurrency import lockutils
from oslo_config import cfg
from oslo_privsep import priv_context
from vif_plug_ovs import privsep as stock_privsep

from os_vif_internalport.bench.lab.network import guest
from os_vif_internalport.bench.lab.network import switch
from os_vif_internalport.bench.lab.sandbox import namespaces
from os_vif_internalport.bench.lab.sandbox import programs
from os_vif_internalport.bench.results import model
from os_vif_internalport.kernel import privileged

if TYPE_CHECKING:
    from os_vif_internalport.bench.lab.network import firewall

ADDRESS = '192.0.2.1'
FAR_ADDRESS = '192.0.2.2'
MTU_BYTES = 1500
#: The card to the other host, where there is one.
NIC = 'nic'
SWITCH_DIRECTORY = '/run/openvswitch'

_NETWORK_ID = '5e1f0000-0000-4000-8000-000000000000'
_SUBNET = '192.0.2.0/24'
_ROUTER_PORT = 'qr-5e1f0000-00'
_CONNTRACK_FLOWS = (
    'table=0,priority=1,ip,actions=ct(table=1,zone=1)',
    'table=1,ip,ct_state=+trk+est,actions=normal',
    f'table=1,ip,ct_state=+trk+new,nw_src={_SUBNET},'
    'actions=ct(commit,zone=1),normal',
)
# What the agent has around that driver's flows. A tunnel's packets reach
# those tagged, as they do from br-tun.
_AROUND_NATIVE_FLOWS = (
    'table=0,priority=0,actions=resubmit(,60)',
    'table=0,priority=1,in_port=vxlan,'
    'actions=push_vlan:0x8100,set_field:4097->vlan_vid,resubmit(,60)',
    'table=60,priority=1,actions=normal',
    'table=60,priority=2,in_port=vxlan,dl_vlan=1,actions=pop_vlan,normal',
)
_PRIVSEP = {'ovs': stock_privsep.vif_plug, 'internalport': privileged.context}
_RECORDED_OFFLOADS = (
    'rx-checksumming',
    'tx-checksumming',
    'scatter-gather',
    'tcp-segmentation-offload',
    'generic-segmentation-offload',
    'generic-receive-offload',
)


@functools.cache
def load_plugins() -> None:
    """Load os-vif's plugins, and point them at the host's switch."""
    # The first load registers the options, and the second reads them.
    os_vif.initialize()
    for name, value in (
        ('ovsdb_connection', f'unix:{SWITCH_DIRECTORY}/db.sock'),
        # The instruction clock races ahead whenever the VM awaits a file.
        ('ovs_vsctl_timeout', 3600),
    ):
        cfg.CONF.set_override(name, value, group='os_vif_ovs')
    lockutils.set_defaults('/run/lock')
    os_vif.initialize(reset=True)


def two_guests(kind: type[guest.Guest]) -> list[guest.Guest]:
    unique = uuid.uuid4().hex[-12:]
    return [
        kind(
            port_id=f'{first}0000{number}-0000-4000-8000-{unique}',
            bridge=None,
            mac=f'fa:16:3e:00:00:{number}',
            addresses=(f'192.0.2.{host}/24',),
            mtu=MTU_BYTES,
        )
        # Midway among other ports, by id and by address.
        for number, first, host in ((11, '78', 110), (12, '87', 145))
    ]


class ComputeHost:
    """The current network namespace, furnished step by step.

    Every host has the same device names, MACs and addresses, so no fabric
    gains from a hash or from the order of Neutron's rules.
    """

    def __init__(self, name: str, guests: Sequence[guest.Guest]) -> None:
        # Where the host's end of "host to VM" is.
        self.namespace = name
        self.far_namespace: str | None = None
        self._vswitchd_pid: int | None = None
        self._unique = uuid.uuid4().hex[-12:]
        self.guests = tuple(guests)
        for vm in self.guests:
            vm.create()

    @functools.cached_property
    def switch(self) -> switch.Switch:
        started = switch.Switch(SWITCH_DIRECTORY)
        started.start()
        self._vswitchd_pid = started.vswitchd.pid
        return started

    @property
    def pids(self) -> tuple[int, ...]:
        """The processes that use CPU time even while nothing is measured."""
        pids = (self._vswitchd_pid, *(vm.pid for vm in self.guests))
        return tuple(filter(None, pids))

    def add_linux_bridge(self, name: str) -> None:
        programs.ip(f'link add name {name} up type bridge')

    def add_ovs_bridge(self, name: str) -> None:
        self.switch.vsctl(
            *('add-br', name, '--', 'set', 'Bridge', name),
            f'datapath_type={namespaces.datapath_type()}',
        )

    def enslave(self, device: str, bridge: str) -> None:
        programs.ip(f'link set {device} master {bridge} up')

    def take_address(self, device: str) -> None:
        programs.ip(
            f'address add {ADDRESS}/24 dev {device}', f'link set {device} up'
        )

    def turn_off(self, device: str, *offloads: str) -> None:
        settings = [word for name in offloads for word in (name, 'off')]
        programs.run('ethtool', '--features', device, *settings)

    def plug_guests(self, plugin: str) -> None:
        """Do as Nova and libvirt do: plug each port, then add its tap."""
        # A helper started afresh would spend a minute on imports in the VM.
        _PRIVSEP[plugin].start(priv_context.Method.FORK)
        # To a plug, a tap that is up is a guest that is already running.
        programs.ip(*(f'link set {vm.tap} down' for vm in self.guests))
        for vm in self.guests:
            port = _hybrid_port(plugin, vm)
            instance = instance_info.InstanceInfo(
                uuid=vm.port_id, name=vm.namespace
            )
            os_vif.plug(port, instance)
            self.enslave(vm.tap, port.bridge_name)

    def add_router(self) -> None:
        """Do as the L3 agent does, and make its namespace the host's end."""
        self.namespace = f'qrouter-{self._unique}'
        self.switch.vsctl(
            *('add-port', 'br-int', _ROUTER_PORT),
            *('--', 'set', 'Interface', _ROUTER_PORT, 'type=internal'),
        )
        programs.ip(
            f'netns add {self.namespace}',
            f'link set {_ROUTER_PORT} netns {self.namespace}',
        )
        programs.ip(
            f'address add {ADDRESS}/24 dev {_ROUTER_PORT}',
            f'link set {_ROUTER_PORT} up',
            namespace=self.namespace,
        )

    def tag_ports(self) -> None:
        """Do as the OVS agent does: put the network on a local VLAN."""
        commands = []
        for port in self.switch.vsctl('list-ports', 'br-int').split():
            commands += ['--', 'set', 'Port', port, 'tag=1']
        self.switch.vsctl(*commands)

    def secure_guests(self, driver_name: str, neighbours: int) -> None:
        """Apply a security group that lets the measurements through.

        Neighbours are idle, so their rules are all that they have.
        """
        # Neutron is slow to import, and most fabrics do without it.
        from os_vif_internalport.bench.lab.network import firewall

        rules = [*firewall.ALLOW_EGRESS] + [
            firewall.Rule('ingress', protocol=protocol, remote_cidr=_SUBNET)
            for protocol in ('icmp', 'tcp', 'udp')
        ]
        ports = [
            firewall.Port(vm.port_id, _NETWORK_ID, vm.mac, vm.addresses, rules)
            for vm in self.guests
        ]
        ports += firewall.neighbours(neighbours, rules, besides=ports)
        if driver_name == firewall.NATIVE:
            self.switch.replace_flows('br-int', _AROUND_NATIVE_FLOWS)
        self.secure(driver_name, ports, firewall.Agent())

    def secure(
        self,
        driver_name: str,
        ports: Sequence[firewall.Port],
        agent: firewall.Agent,
    ) -> None:
        from os_vif_internalport.bench.lab.network import firewall

        if driver_name == firewall.NATIVE:
            from os_vif_internalport.bench.lab.network import native_firewall

            native_firewall.secure(self.switch, ports, agent)
        elif agent.bypass != 'none':
            from os_vif_internalport.bench.lab.network import bypass

            bypass.secure(self.switch, ports, agent)
        else:
            firewall.secure(driver_name, ports)

    def track_connections(self) -> None:
        """Filter as Neutron's native firewall does, with one lookup."""
        for flow in _CONNTRACK_FLOWS:
            self.switch.ofctl('add-flow', 'br-int', flow)

    def add_tunnel(self) -> None:
        """Join another host to ``br-int``, over VXLAN."""
        far = self.far_namespace = f'far-{self._unique}'
        near_end, far_end = '198.51.100.1', '198.51.100.2'
        programs.ip(
            f'netns add {far}',
            'link add underlay mtu 1600 up type veth '
            f'peer name underlay mtu 1600 netns {far}',
            f'address add {near_end}/24 dev underlay',
        )
        programs.ip(
            f'address add {far_end}/24 dev underlay',
            'link set underlay up',
            f'link add eth0 up mtu {MTU_BYTES} type vxlan id 1 dstport 4789 '
            f'remote {near_end}',
            f'address add {FAR_ADDRESS}/24 dev eth0',
            namespace=far,
        )
        self.switch.vsctl(
            *(
                'add-port',
                'br-int',
                'vxlan',
                '--',
                'set',
                'Interface',
                'vxlan',
            ),
            *('type=vxlan', 'options:key=1', f'options:remote_ip={far_end}'),
        )

    def offloads(self, label: str) -> list[model.Offload]:
        """Return the offloads on the first guest's way out."""
        suffixes = [vm.tap.removeprefix('tap') for vm in self.guests[:1]]
        found = []
        for link in json.loads(programs.run('ip', '-json', 'link')):
            device = link['ifname']
            if not device.endswith((*suffixes, NIC)):
                continue
            listing = programs.run('ethtool', '--show-features', device)
            found += [
                model.Offload(
                    f'{label}/{device}', name, f'\n{name}: on' in listing
                )
                for name in _RECORDED_OFFLOADS
            ]
        return found


def _hybrid_port(plugin: str, vm: guest.Guest) -> vif.VIFBridge:
    return vif.VIFBridge(
        id=vm.port_id,
        plugin=plugin,
        address=vm.mac,
        vif_name=vm.tap,
        bridge_name='qbr' + vm.tap.removeprefix('tap'),
        network=network.Network(id=_NETWORK_ID, bridge='br-int', mtu=vm.mtu),
        port_profile=vif.VIFPortProfileOpenVSwitch(
            interface_id=vm.port_id, datapath_type=namespaces.datapath_type()
        ),
    )
