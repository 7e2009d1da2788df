# SPDX-License-Identifier: Apache-2.0
"""An Open vSwitch of the lab's own."""

from __future__ import annotations

from collections.abc import Iterable
from collections.abc import Mapping
from collections.abc import Sequence
import contextlib
import ctypes
import os
import pathlib
import select
import signal

from os_vif_internalport.bench.lab.sandbox import errors
from os_vif_internalport.bench.lab.sandbox import namespaces
from os_vif_internalport.bench.lab.sandbox import programs

# Not every build of Python has os.pidfd_open.
_PIDFD_OPEN = 434

_TIMEOUT = '--timeout=120'


class Daemon:
    """One of Open vSwitch's daemons, which can be stopped and restarted."""

    def __init__(
        self, argv: Sequence[str], environment: Mapping[str, str]
    ) -> None:
        self._argv = argv
        self._environment = environment
        self._pidfile = pathlib.Path(
            environment['OVS_RUNDIR'], f'{argv[0]}.pid'
        )
        self._pidfd: int | None = None

    @property
    def pid(self) -> int:
        return int(self._pidfile.read_text())

    def start(self) -> None:
        """Start afresh, and return once the daemon is serving."""
        self.stop()
        programs.run(
            *self._argv,
            *('--detach', '--pidfile', '--log-file', '-vsyslog:off'),
            env=self._environment,
        )
        self._pid = self.pid
        self._pidfd = ctypes.CDLL(None).syscall(_PIDFD_OPEN, self._pid, 0)

    def wait(self) -> None:
        if self._pidfd is not None:
            select.select([self._pidfd], [], [])

    def stop(self) -> None:
        """End the daemon, even a paused one, and wait until it is gone."""
        if self._pidfd is None:
            return
        if not select.select([self._pidfd], [], [], 0)[0]:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self._pid, signal.SIGTERM)
                os.kill(self._pid, signal.SIGCONT)
        self.wait()
        os.close(self._pidfd)
        self._pidfd = None


class Switch:
    """ovsdb-server and ovs-vswitchd, with all their files in a directory."""

    def __init__(
        self,
        directory: str | os.PathLike[str],
        *,
        vswitchd_args: Sequence[str] = (),
    ) -> None:
        self.datapath_type = namespaces.datapath_type()
        self.directory = pathlib.Path(directory).resolve()
        self.connection = f'unix:{self.directory}/db.sock'
        self._file = self.directory / 'conf.db'
        self._environment = os.environ | {
            f'OVS_{kind}DIR': str(self.directory)
            for kind in ('RUN', 'LOG', 'DB', 'SYSCONF')
        }
        self.database = Daemon(
            ['ovsdb-server', str(self._file), f'--remote=p{self.connection}'],
            self._environment,
        )
        self.vswitchd = Daemon(
            ['ovs-vswitchd', self.connection, *vswitchd_args],
            self._environment,
        )

    def __enter__(self) -> Switch:
        try:
            self.start()
        except BaseException:
            self.stop()
            raise
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.stop()

    def start(self) -> None:
        self.directory.mkdir(parents=True, exist_ok=True)
        if not self._file.exists():
            self._run('ovsdb-tool', 'create', str(self._file))
        self.database.start()
        settings = ['init']
        if self.datapath_type == 'netdev':
            # Without it, TCP from a veth arrives with unfinished checksums.
            settings += ['--', 'set', 'Open_vSwitch', '.']
            settings += ['other_config:userspace-tso-enable=true']
        self.vsctl('--no-wait', *settings)
        self.vswitchd.start()

    def stop(self) -> None:
        """Stop both daemons, and remove the datapath with its devices."""
        # A test may have left ovs-vswitchd stopped, or paused.
        with contextlib.suppress(OSError, errors.LabError):
            os.kill(self.vswitchd.pid, signal.SIGCONT)
            self.appctl('exit', '--cleanup')
            # It answers first, and cleans up afterwards.
            self.vswitchd.wait()
        self.vswitchd.stop()
        self.database.stop()

    def vsctl(self, *args: str) -> str:
        return self._run('ovs-vsctl', _TIMEOUT, *args)

    def ofctl(self, *args: str) -> str:
        return self._run('ovs-ofctl', _TIMEOUT, *args)

    def replace_flows(self, bridge: str, flows: Iterable[str]) -> None:
        programs.run(
            *('ovs-ofctl', _TIMEOUT, '-OOpenFlow13', 'replace-flows', bridge),
            '-',
            stdin='\n'.join(flows),
            env=self._environment,
        )

    def appctl(self, *args: str) -> str:
        return self._run('ovs-appctl', _TIMEOUT, *args)

    def _run(self, *argv: str) -> str:
        return programs.run(*argv, env=self._environment)
