# SPDX-License-Identifier: Apache-2.0
"""Real servers, on chosen hosts, that answer SSH at a floating IP."""

import dataclasses
import pathlib
import re
import shutil
import subprocess
from typing import Any

import fixtures
from tempest import config
from tempest.lib import exceptions

from internalport_tempest_plugin import hosts
from internalport_tempest_plugin import networks as networks_
from internalport_tempest_plugin import waiting
from os_vif_internalport.bench.cloud import shell

CONF = config.CONF


@dataclasses.dataclass(frozen=True)
class Server:
    id: str
    port: networks_.Port
    floating_ip: str
    guest: shell.Shell
    client: Any

    @property
    def host(self) -> hosts.Host:
        return hosts.Host(self._show()['OS-EXT-SRV-ATTR:host'])

    def boot_id(self) -> str:
        kernels = self.guest.output('cat', '/proc/sys/kernel/random/boot_id')
        # A container has its host's kernel, so add when its init started.
        return kernels + self.guest.output('cat', '/proc/1/stat').split()[21]

    def configure(self, port: networks_.Port) -> None:
        """Give a hot-plugged interface its address."""
        device = waiting.until(
            lambda: re.search(
                rf'^\d+: ([^:@]+).* {port.mac} ',
                self.guest.output('sudo', 'ip', '-o', 'link'),
                re.MULTILINE,
            ),
            f'{self.guest.name} has an interface with {port.mac}',
        )[1]
        cidr = f'{port.address}/{port.network.cidr.prefixlen}'
        ip = self.guest.behind('sudo ip')
        ip.output('address', 'flush', 'dev', device)
        ip.output('address', 'add', cidr, 'dev', device)
        ip.output('link', 'set', device, 'up')

    def wait_until_active(self) -> None:
        waiting.until(self._is_active, f'the server {self.id} is ACTIVE')

    def wait_until_ready(self) -> None:
        self.wait_until_active()
        waiting.until(self._answers, f'{self.guest.name} answers SSH')
        self.guest.require('iperf3')

    def is_gone(self) -> bool:
        try:
            self._show()
        except exceptions.NotFound:
            return True
        return False

    def _show(self) -> Any:
        return self.client.show_server(self.id)['server']

    def _is_active(self) -> bool:
        server = self._show()
        if server['status'] == 'ERROR':
            raise shell.Error(f'{self.id} is in ERROR: {server.get("fault")}')
        is_busy = server['OS-EXT-STS:task_state']
        return server['status'] == 'ACTIVE' and not is_busy

    def _answers(self) -> bool:
        try:
            return not self.guest.run(['true']).status
        except shell.Error:
            return False


class Servers(fixtures.Fixture):
    def __init__(self, clients: Any, networks: networks_.Networks) -> None:
        super().__init__()
        self._clients = clients
        self._networks = networks
        self._booted: list[Server] = []

    def _setUp(self) -> None:
        services = self._clients.services_client.list_services(
            binary='nova-compute'
        )['services']
        zones = {
            service['host']: service['zone']
            for service in services
            if (service['state'], service['status']) == ('up', 'enabled')
        }
        names = CONF.internalport.compute_hosts or sorted(zones)
        if missing := [name for name in names if name not in zones]:
            raise shell.Error(
                f'[internalport] compute_hosts has {", ".join(missing)}, but '
                f'these are up: {", ".join(zones) or "none"}'
            )
        self.zones = {name: zones[name] for name in names}
        self._folder = pathlib.Path(self.useFixture(fixtures.TempDir()).path)
        self._key_name = networks_.name()
        keypairs = self._clients.keypairs_client
        keypairs.create_keypair(name=self._key_name, public_key=self._key())
        self.addCleanup(keypairs.delete_keypair, self._key_name)
        self.addCleanup(self._delete_all)

    def _key(self) -> str:
        """Put the private key in our folder, and return the public one."""
        key = self._folder / 'key'
        if given := CONF.internalport.image_key_file:
            # ssh refuses a key that others can read.
            key.touch(0o600)
            shutil.copyfile(given, key)
        else:
            subprocess.check_call(
                ['ssh-keygen', '-qted25519', '-N', '', '-f', key]
            )
        public = ['ssh-keygen', '-y', '-P', '', '-f', str(key)]
        return subprocess.check_output(public, text=True).strip()

    def pick_hosts(self, count: int) -> list[hosts.Host]:
        """Return compute hosts, which are seen to run our driver."""
        if len(self.zones) < count:
            raise shell.Error(
                f'{count} compute host(s) should be up, but these are: '
                f'{", ".join(self.zones) or "none"}'
            )
        chosen = [hosts.Host(name) for name in list(self.zones)[:count]]
        for host in chosen:
            host.confirm_driver()
        return chosen

    def boot(
        self, *places: tuple[hosts.Host, networks_.Network]
    ) -> list[Server]:
        servers = [self._create(*place) for place in places]
        for server in servers:
            server.wait_until_ready()
            server.host.confirm_new_link(server.port.id)
        return servers

    def _create(self, host: hosts.Host, network: networks_.Network) -> Server:
        options = CONF.internalport
        port = self._networks.add_port(network)
        floating_ip = self._networks.add_floating_ip(port)
        client = self._clients.servers_client
        server_id = client.create_server(
            name=networks_.name(),
            imageRef=options.image_ref or CONF.compute.image_ref,
            flavorRef=options.flavor_ref or CONF.compute.flavor_ref,
            key_name=self._key_name,
            config_drive=True,
            networks=[{'port': port.id}],
            availability_zone=f'{self.zones[host.name]}:{host.name}',
        )['server']['id']
        user = options.image_ssh_user or CONF.validation.image_ssh_user
        guest = shell.guest(floating_ip, port.address, user, self._folder)
        self._booted.append(
            Server(server_id, port, floating_ip, guest, client)
        )
        return self._booted[-1]

    def _delete_all(self) -> None:
        for server in self._booted:
            server.guest.hang_up()
            server.client.delete_server(server.id)
        for server in self._booted:
            waiting.until(server.is_gone, f'the server {server.id} is gone')
