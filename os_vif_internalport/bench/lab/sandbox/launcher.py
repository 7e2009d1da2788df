# SPDX-License-Identifier: Apache-2.0
"""Start a command in the lab, natively or in the lab VM."""

from __future__ import annotations

from collections.abc import Iterator
from collections.abc import Sequence
import contextlib
import dataclasses
import enum
import os
import pathlib
import shutil
import signal
import subprocess
import sys
import sysconfig

from os_vif_internalport.bench.lab.sandbox import errors
from os_vif_internalport.bench.lab.sandbox import kernel
from os_vif_internalport.bench.lab.sandbox import namespaces
from os_vif_internalport.bench.lab.sandbox import programs
from os_vif_internalport.bench.lab.sandbox import vm

FOR_VMS = ('vhost_net', 'kvm_amd', 'kvm_intel')
_VHOST_NET = pathlib.Path('/dev/vhost-net')


class _Name(str, enum.Enum):
    def __str__(self) -> str:
        return str(self.value)


class Datapath(_Name):
    KERNEL = 'kernel'
    USERSPACE = 'userspace'


class Clock(_Name):
    WALL = 'wall'
    INSTRUCTION = 'instruction'


@dataclasses.dataclass(frozen=True)
class Lab:
    datapath: Datapath = Datapath.KERNEL
    clock: Clock = Clock.WALL
    share: pathlib.Path | None = None
    #: Whether it will boot VMs of its own.
    has_vms: bool = False

    def needs_vm(self) -> bool:
        if self.datapath is Datapath.USERSPACE:
            return False
        return self.clock is Clock.INSTRUCTION or not has_kernel_datapath()

    @contextlib.contextmanager
    def start(
        self, command: Sequence[str], *, stdout: int | None = None
    ) -> Iterator[subprocess.Popen[str]]:
        """Start a command. Leaving the block ends it and all that it made."""
        self._check(command)
        shares = [self.share.resolve()] if self.share else []
        for share in shares:
            namespaces.check_shareable(share)
        if self.needs_vm():
            argv = self._in_vm(command, shares)
        elif self.has_vms:
            vm.check_host()
            argv = namespaces.wrap(command, [*shares, kernel.fetch().root])
        else:
            argv = namespaces.wrap(command, shares)
        kind = 'system' if self.datapath is Datapath.KERNEL else 'netdev'
        with subprocess.Popen(
            argv,
            env=os.environ | {namespaces.DATAPATH_VARIABLE: kind},
            stdout=stdout,
            text=True,
            # Ctrl-C is for us alone: the lab's daemons would each complain.
            start_new_session=True,
        ) as process:
            try:
                yield process
            finally:
                if process.poll() is None:
                    os.killpg(process.pid, signal.SIGKILL)

    def _check(self, command: Sequence[str]) -> None:
        if self.clock is Clock.INSTRUCTION and not self.needs_vm():
            raise errors.LabError(
                'the instruction clock needs the kernel datapath'
            )
        if os.geteuid() != 0:
            raise errors.LabError('the lab makes namespaces, so it needs root')
        if self.has_vms and not (self.needs_vm() or _VHOST_NET.exists()):
            raise errors.LabError(f'real VMs need {_VHOST_NET}')
        programs.require('bash', 'ip', 'mount', 'setpriv', 'unshare')
        if not shutil.which(command[0]):
            raise errors.LabError(f'{command[0]}: no such command')

    def _in_vm(
        self, command: Sequence[str], shares: Sequence[pathlib.Path]
    ) -> list[str]:
        vm.check_host()
        linux = kernel.fetch()
        compile_bytecode()
        keep = [*shares, linux.root]
        job = vm.Job(
            command=namespaces.wrap(command, keep),
            kernel_image=str(linux.image),
            kernel_root=str(linux.root),
            shares=[str(share) for share in shares],
            count_instructions=self.clock is Clock.INSTRUCTION,
            modules=FOR_VMS if self.has_vms else (),
        )
        return namespaces.wrap(job.command_line(), keep)


def steadiest_clock(datapath: Datapath) -> Clock:
    """Prefer real time, but not in an emulated VM, where it is erratic."""
    emulated = Lab(datapath).needs_vm() and not vm.has_kvm()
    return Clock.INSTRUCTION if emulated else Clock.WALL


def has_kernel_datapath() -> bool:
    """Say whether the host's kernel can run the lab as it is."""
    # Loading br_netfilter would send the host's own bridged traffic through
    # its firewall, so that is left to the host's owner.
    if not pathlib.Path('/proc/sys/net/bridge').is_dir():
        return False
    try:
        programs.run('genl', 'ctrl', 'get', 'name', 'ovs_datapath')
    except errors.LabError:
        return False
    return True


def compile_bytecode() -> None:
    """Compile here what the VM would compile slowly, and could not keep."""
    package = pathlib.Path(__file__).parents[3]
    compileall = [sys.executable, '-m', 'compileall', '-qq']
    for arguments in (
        ['-x', '/(test|site-packages)/', sysconfig.get_path('stdlib')],
        ['-x', '/tests/', sysconfig.get_path('purelib'), str(package)],
    ):
        # What cannot be compiled or saved only costs time.
        subprocess.run([*compileall, *arguments], capture_output=True)
