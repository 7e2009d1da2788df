# SPDX-License-Identifier: Apache-2.0
"""A compute host, as the ``internalport`` command shows it."""

import dataclasses
import json
import shlex
import socket
from typing import Any

from tempest import config

from os_vif_internalport.bench.cloud import shell
from os_vif_internalport.bench.results import model

CONF = config.CONF

_OFFLOADS = {
    'rx': 'rx-checksumming',
    'tx': 'tx-checksumming',
    'sg': 'scatter-gather',
    'tso': 'tcp-segmentation-offload',
    'gso': 'generic-segmentation-offload',
}


@dataclasses.dataclass(frozen=True)
class PortStatus:
    link: str
    mtu: int
    problems: tuple[str, ...]
    veth_because: str | None
    #: Whether it bypasses Open vSwitch, in words. None if that is off.
    bypass: str | None


@dataclasses.dataclass(frozen=True)
class Finding:
    result: str
    detail: str


@dataclasses.dataclass(frozen=True)
class Host:
    name: str

    @property
    def root(self) -> shell.Shell:
        options = CONF.internalport
        login: tuple[str, ...] = ()
        if self.name != (options.local_host or socket.gethostname()):
            address = options.ssh_addresses.get(self.name, self.name)
            ssh = shlex.split(options.ssh_command)
            login = (*ssh, *shell.SSH_OPTIONS, '--', address)
        host = shell.Shell(f'the host {self.name}', login=login)
        return host.behind(options.root_prefix)

    def check(self) -> dict[str, Finding]:
        return {
            row['check']: Finding(row['result'], row['detail'])
            for row in self._listing('check', '--switched')
        }

    def confirm_driver(self) -> None:
        driver = self.check()['running_driver']
        if driver.result != 'ok':
            raise shell.Error(f'on {self.name}, {driver.detail}')

    def ports(self) -> dict[str, PortStatus]:
        return {
            row['port']: PortStatus(
                row['link'],
                row['mtu'],
                tuple(row['problems']),
                row['veth_because'],
                row.get('bypass'),
            )
            for row in self._listing('status')
        }

    def status(self, port_id: str) -> PortStatus | None:
        return self.ports().get(port_id)

    def confirm_new_link(self, port_id: str) -> None:
        status = self.status(port_id)
        link = status and status.link
        # Under the QoS extension, every port gets a veth.
        meant = (
            'veth' if CONF.internalport.qos else CONF.internalport.link_type
        )
        if link != meant:
            raise shell.Error(
                f'{self.name} gave the new port {port_id} the link {link}, '
                f'not {meant}'
            )

    def convert(self, port_id: str, link: str) -> None:
        argv = self._internalport('convert', '--to', link, '--port', port_id)
        self.beside_nova.output(*argv)

    def offloads(self, device: str) -> dict[str, bool]:
        """Return the offloads that veth got in Linux 3.9."""
        listing = self.root.output('ethtool', '--show-features', device)
        return {
            short: f'\n{name}: on' in listing
            for short, name in _OFFLOADS.items()
        }

    def set_offloads(self, device: str, offloads: dict[str, bool]) -> None:
        words = [
            word
            for name, is_on in offloads.items()
            for word in (name, 'on' if is_on else 'off')
        ]
        self.root.output('ethtool', '--features', device, *words)

    def facts(self, device: str, mtu_bytes: int) -> model.HostFacts:
        listed = {each.name: each.value for each in self.settings()}
        is_kernel = not self.root.run(
            ('ip', 'link', 'show', 'ovs-system')
        ).status
        return model.HostFacts(
            kernel=self.root.output('uname', '-r'),
            ovs=listed.get('version.ovs', 'unknown'),
            datapath='kernel' if is_kernel else 'userspace',
            clock='wall',
            mtu_bytes=mtu_bytes,
            offloads=tuple(
                model.Offload(device, _OFFLOADS[name], is_on)
                for name, is_on in self.offloads(device).items()
            ),
            cpus=int(self.root.output('nproc')),
        )

    def settings(self) -> tuple[model.Setting, ...]:
        return tuple(model.Setting(**row) for row in self._listing('settings'))

    @property
    def beside_nova(self) -> shell.Shell:
        return self.root.behind(CONF.internalport.compute_exec_prefix)

    def _internalport(self, *arguments: str) -> list[str]:
        options = CONF.internalport
        files = [f'--config-file={name}' for name in options.nova_config_files]
        return [*shlex.split(options.command), *arguments, *files]

    def _listing(self, *arguments: str) -> Any:
        # Its status is 1 if anything is wrong, even with another's port.
        done = self.beside_nova.run(self._internalport(*arguments, '-fjson'))
        try:
            return json.JSONDecoder().raw_decode(done.output)[0]
        except ValueError:
            raise shell.Error(
                f'"internalport {arguments[0]}" failed on {self.name}, which '
                f'may have only the stock driver: {done.output.strip()}'
            ) from None
