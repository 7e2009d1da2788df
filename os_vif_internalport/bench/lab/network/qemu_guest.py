# SPDX-License-Identifier: Apache-2.0
"""A real VM as a guest, with virtio-net and vhost-net on a real tap."""

from collections.abc import Iterator
from collections.abc import Sequence
import contextlib
import functools
import os
import pathlib
import queue
import shlex
import shutil
import uuid

from os_vif_internalport.bench.lab.network import guest
from os_vif_internalport.bench.lab.sandbox import errors
from os_vif_internalport.bench.lab.sandbox import kernel
from os_vif_internalport.bench.lab.sandbox import namespaces
from os_vif_internalport.bench.lab.sandbox import programs
from os_vif_internalport.bench.lab.sandbox import vm
from os_vif_internalport.bench.traffic import endpoint
from os_vif_internalport.bench.traffic import local

_GUESTS = pathlib.Path('/run/guests')
_MEMORY = '256M'
# One for each command that may run at once: two streams and a ping.
_SHELLS = ('shell1', 'shell2', 'shell3')
_BOOT_TIMEOUT_S = 1800


class QemuGuest(guest.Guest):
    """It runs the lab's own programs, through shells on virtio ports."""

    @property
    def pid(self) -> int:
        return int((self._state / 'pid').read_text())

    @property
    def _state(self) -> pathlib.Path:
        return _GUESTS / self.port_id

    def create(self) -> None:
        namespaces.require_inside()
        programs.ip(
            f'tuntap add {self.tap} mode tap vnet_hdr',
            f'link set {self.tap} mtu {self.mtu} addrgenmode none',
            f'link set {self.tap} up',
        )
        linux = kernel.fetch()
        self._write_job(linux)
        vm.serve_root(self._state, _GUESTS / 'root')
        programs.run(
            # On a shared CPU, a vhost thread with less to do would preempt its
            # guest more often, and the cheapest fabric would be the slowest.
            *('chrt', '--batch', '0'),
            *vm.machine(self._state, _MEMORY, str(linux.image)),
            *('-accel', 'kvm' if vm.has_kvm() else 'tcg'),
            *('-cpu', 'max,-erms,-fsrm', *self._devices()),
            *('-daemonize', '-pidfile', self._state / 'pid'),
        )
        try:
            self.run(['true'], _BOOT_TIMEOUT_S)
        except endpoint.EndpointError:
            raise errors.LabError(
                f'a guest did not boot:\n{vm.logs(self._state)}'
            ) from None

    def run(self, argv: Sequence[str], timeout_s: float) -> endpoint.Completed:
        with self._shell(argv) as shell:
            return shell.finish(f'{shlex.join(argv)} </dev/null', timeout_s)

    @contextlib.contextmanager
    def start(self, argv: Sequence[str]) -> Iterator[endpoint.Background]:
        with self._shell(argv) as shell:
            shell.send(f'{shlex.join(argv)} </dev/null &')
            yield shell.output
            shell.finish('kill $!; wait', 60)

    @contextlib.contextmanager
    def _shell(self, argv: Sequence[str]) -> Iterator['_Shell']:
        idle = _idle_shells(self._state)
        path = idle.get_nowait()
        with contextlib.closing(_Shell(path, local.described(argv))) as shell:
            yield shell
        # After a failure it may still be busy, so it is not used again.
        idle.put(path)

    def _write_job(self, linux: kernel.Kernel) -> None:
        self._state.mkdir(parents=True)
        script = pathlib.Path(__file__).with_suffix('.sh')
        shutil.copy(script, self._state / 'init.sh')
        variables = {
            'PATH': os.environ['PATH'],
            'kernel_root': str(linux.root),
            'configuration': '\n'.join(self._configuration()),
        }
        (self._state / 'job').write_text(
            ''.join(f'{k}={shlex.quote(v)}\n' for k, v in variables.items())
        )

    def _devices(self) -> list[str]:
        tap = f'ifname={self.tap},vhost=on,script=no,downscript=no'
        options = [
            *('-netdev', f'tap,id=net,{tap}'),
            *('-device', f'virtio-net-pci,netdev=net,mac={self.mac},romfile='),
        ]
        for name in _SHELLS:
            for direction in ('in', 'out'):
                os.mkfifo(self._state / f'{name}.{direction}')
            options += [
                '-chardev',
                f'pipe,id={name},path={self._state / name}',
            ]
            options += ['-device', f'virtserialport,chardev={name}']
        return options


@functools.cache
def _idle_shells(state: pathlib.Path) -> queue.SimpleQueue[pathlib.Path]:
    idle: queue.SimpleQueue[pathlib.Path] = queue.SimpleQueue()
    for name in _SHELLS:
        idle.put(state / name)
    return idle


class _Shell:
    def __init__(self, path: pathlib.Path, name: str) -> None:
        # Neither open may wait for a QEMU that has died.
        self._in = os.open(f'{path}.in', os.O_RDWR)
        self._out = os.open(f'{path}.out', os.O_RDONLY | os.O_NONBLOCK)
        self.output = local.Output(name, self._out)

    def close(self) -> None:
        os.close(self._in)
        os.close(self._out)

    def send(self, line: str) -> None:
        os.write(self._in, f'{line}\n'.encode())

    def finish(self, line: str, timeout_s: float) -> endpoint.Completed:
        mark = uuid.uuid4().hex
        self.send(f'{line}; printf "{mark} %d {mark}." $?')
        self.output.wait_for(f'{mark}.', timeout_s)
        output, status, _ = self.output.text.split(mark)
        return endpoint.Completed(int(status), output)
