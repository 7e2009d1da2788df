# SPDX-License-Identifier: Apache-2.0
"""Places to run commands: hosts, their containers and namespaces, guests."""

from collections.abc import Sequence
import contextlib
import dataclasses
import pathlib
import shlex
import subprocess
from typing import Self

from os_vif_internalport.bench.traffic import endpoint
from os_vif_internalport.bench.traffic import local

SSH_OPTIONS = ('-oBatchMode=yes', '-oConnectTimeout=10')

_SSH_FAILED = 255
_TIMEOUT_S = 180


class Error(endpoint.EndpointError):
    """Something that a test needs is not there. The message says what."""


@dataclasses.dataclass(frozen=True)
class Shell:
    """An endpoint behind an SSH login, a prefix, or both."""

    name: str
    address: str = ''
    login: tuple[str, ...] = ()
    prefix: tuple[str, ...] = ()
    #: The login for background commands, if it differs.
    own_login: tuple[str, ...] = ()
    #: Ending ssh or "docker exec" does not end the command behind it.
    background_life_s: int = 600

    def behind(self, prefix: str) -> Self:
        words = (*self.prefix, *shlex.split(prefix))
        return dataclasses.replace(self, prefix=words)

    def at(self, address: str) -> Self:
        """Return the same place, for others to reach at this address."""
        return dataclasses.replace(self, address=address)

    def run(
        self, argv: Sequence[str], timeout_s: float = _TIMEOUT_S
    ) -> endpoint.Completed:
        done = local.LocalEndpoint().run(
            self._wrap(self.login, argv), timeout_s
        )
        if self.login and done.status == _SSH_FAILED:
            raise Error(f'cannot reach {self.name}: {done.output.strip()}')
        return done

    def start(
        self, argv: Sequence[str]
    ) -> contextlib.AbstractContextManager[endpoint.Background]:
        bounded = ('timeout', str(self.background_life_s), *argv)
        login = self.own_login or self.login
        return local.LocalEndpoint().start(self._wrap(login, bounded))

    def output(self, *argv: str) -> str:
        done = self.run(argv)
        if done.status:
            raise Error(
                f'"{shlex.join(argv)}" exited with {done.status} on '
                f'{self.name}: {done.output.strip()}'
            )
        return done.output.strip()

    def require(self, program: str) -> None:
        done = self.run(('sh', '-c', 'command -v "$0"', program))
        if done.status:
            raise Error(f'{self.name} has no {program}. {done.output}'.strip())

    def hang_up(self) -> None:
        """Close the connection that all commands share, if there is one."""
        ssh, *rest = self.login
        subprocess.run([ssh, '-Oexit', *rest], capture_output=True)

    def _wrap(
        self, login: Sequence[str], argv: Sequence[str]
    ) -> Sequence[str]:
        words = (*self.prefix, *argv)
        return (*login, shlex.join(words)) if login else words


def new_key(folder: pathlib.Path) -> str:
    """Make the key with which ``guest`` logs in. Return its public half."""
    key = folder / 'key'
    subprocess.check_call(['ssh-keygen', '-qted25519', '-N', '', '-f', key])
    return key.with_suffix('.pub').read_text().strip()


def guest(
    floating_ip: str, address: str, user: str, folder: pathlib.Path
) -> Shell:
    """Return a server that has just booted, with the key in ``folder``."""

    def login(control_path: str) -> tuple[str, ...]:
        return (
            *('ssh', '-F/dev/null', *SSH_OPTIONS, '-oLogLevel=ERROR'),
            *(f'-i{folder}/key', '-oIdentitiesOnly=yes'),
            # Nobody knows the key of a host that has just been made.
            *('-oStrictHostKeyChecking=no', '-oUserKnownHostsFile=/dev/null'),
            *('-oControlMaster=auto', '-oControlPersist=600'),
            *(f'-oControlPath="{control_path}"', '-l', user, floating_ip),
        )

    return Shell(
        f'the guest at {floating_ip}',
        address,
        # A handshake for each command would load the guest.
        login=login(f'{folder}/%h'),
        # On a shared connection, dropbear takes the end of an abandoned
        # command for that of the next one.
        own_login=login('none'),
    )
