# SPDX-License-Identifier: Apache-2.0
"""The lab VM: the host's files under a kernel that has the OVS datapath.

As a program, this runs inside the lab's namespaces. QEMU, virtiofsd and
their sockets therefore go when those do, however the lab ends.
"""

from collections.abc import Sequence
import dataclasses
import json
import os
import pathlib
import platform
import re
import shlex
import shutil
import socket
import subprocess
import sys

from os_vif_internalport.bench.lab.sandbox import errors
from os_vif_internalport.bench.lab.sandbox import kernel
from os_vif_internalport.bench.lab.sandbox import programs

_QEMU = 'qemu-system-x86_64'
_VIRTIOFSD = ('/usr/libexec/virtiofsd', '/usr/lib/qemu/virtiofsd')
_STATE = pathlib.Path('/run/vm')
_MEMORY = '3G'


@dataclasses.dataclass(frozen=True)
class Job:
    command: Sequence[str]
    kernel_image: str
    kernel_root: str
    shares: Sequence[str]
    count_instructions: bool
    #: Beside those that every job needs.
    modules: Sequence[str] = ()
    qemu_options: Sequence[str] = ()
    kernel_options: str = ''

    def command_line(self) -> list[str]:
        job = json.dumps(dataclasses.asdict(self))
        return [
            sys.executable,
            '-m',
            'os_vif_internalport.bench.lab.sandbox.vm',
            job,
        ]


def check_host() -> None:
    if platform.machine() != 'x86_64':
        raise errors.LabError(
            "the lab VM runs the host's own programs, so it needs an "
            f'x86_64 host, not {platform.machine()}'
        )
    programs.require(_QEMU, 'modprobe')
    _virtiofsd()


def has_kvm() -> bool:
    # /dev/kvm can exist on a processor that cannot back it.
    flags = pathlib.Path('/proc/cpuinfo').read_text()
    usable = os.access('/dev/kvm', os.R_OK | os.W_OK)
    return usable and bool(re.search(r'\b(vmx|svm)\b', flags))


def boot(job: Job) -> int:
    """Run the job in the VM, and return its exit status."""
    _STATE.mkdir()
    shutil.copy(pathlib.Path(__file__).with_name('init.sh'), _STATE)
    (_STATE / 'job').write_text(_script(job))
    serve_root(_STATE, _STATE / 'root')
    relays = [_relay('stdout', 1), _relay('stderr', 2)]
    qemu = subprocess.run(
        [
            *machine(_STATE, _MEMORY, job.kernel_image, job.kernel_options),
            *_processor(job),
            *_ports(),
            *job.qemu_options,
        ],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    status = _STATE / 'status'
    if not (status.exists() and status.read_text()):
        raise errors.LabError(
            f'the lab VM stopped before its command ended\n{qemu.stderr}'
            f'{logs(_STATE)}'
        )
    for relay in relays:
        relay.wait()
    return int(status.read_text())


def _script(job: Job) -> str:
    environment = os.environ | {'MODPROBE_OPTIONS': f'-d {job.kernel_root}'}
    assignments = [f'{name}={value}' for name, value in environment.items()]
    needed = ['openvswitch', 'tun', 'veth']
    if not os.environ.get('INTERNALPORT_LAB_NO_BR_NETFILTER'):
        needed.append('br_netfilter')
    return (
        f'needed=({shlex.join(needed)})\n'
        f'kernel_root={shlex.quote(job.kernel_root)}\n'
        f'directory={shlex.quote(str(pathlib.Path.cwd()))}\n'
        f'modules=({shlex.join(job.modules)})\n'
        f'shares=({shlex.join(job.shares)})\n'
        f'command=(env -i {shlex.join([*assignments, *job.command])})\n'
    )


def _virtiofsd() -> str:
    for path in _VIRTIOFSD:
        if os.access(path, os.X_OK):
            return path
    raise errors.LabError(
        f'the lab VM needs virtiofsd, not found at {" or ".join(_VIRTIOFSD)}'
    )


def serve_root(state: pathlib.Path, root: pathlib.Path) -> None:
    """Serve our files to the VM whose sockets and logs are in ``state``."""
    # virtiofsd pivots into what it serves, which therefore cannot be "/".
    root.mkdir(exist_ok=True)
    if not (root / 'proc').exists():
        programs.run('mount', '-n', '--rbind', '/', root)
    # Listening here means that QEMU need not wait for the daemon to start.
    with (
        socket.socket(socket.AF_UNIX) as listener,
        (state / 'virtiofsd.log').open('w') as log,
    ):
        listener.bind(str(state / 'root.sock'))
        listener.listen()
        subprocess.Popen(
            [
                *(_virtiofsd(), f'--fd={listener.fileno()}'),
                # The C daemon's spelling, which the Rust one also takes.
                *('-o', f'source={root}', '-o', 'cache=always'),
            ],
            pass_fds=[listener.fileno()],
            stdout=log,
            stderr=log,
        )


def _relay(name: str, descriptor: int) -> subprocess.Popen[bytes]:
    # QEMU cannot reopen our output, which may be a socket or a shared file.
    os.mkfifo(_STATE / name)
    return subprocess.Popen(['cat', _STATE / name], stdout=descriptor)


def _processor(job: Job) -> list[str]:
    # With ERMS or FSRM the kernel copies with "rep movsb", of which QEMU
    # counts every byte as an instruction: copying would drown all else.
    emulated = ['-accel', 'tcg', '-cpu', 'max,-erms,-fsrm']
    if job.count_instructions:
        # 8 ns an instruction. iperf3 runs for a second at least, and a
        # faster model would only make that second longer to emulate.
        return [*emulated, '-icount', 'shift=3,sleep=off']
    if has_kvm():
        cores = min(len(os.sched_getaffinity(0)), 4)
        return ['-accel', 'kvm', '-cpu', 'host', '-smp', str(cores)]
    # With more than one emulated CPU, the VM was seen to lock up.
    return emulated


def machine(
    state: pathlib.Path, memory: str, kernel_image: str, options: str = ''
) -> list[str]:
    """Return the command of a VM that boots into ``state / 'init.sh'``."""
    arguments = (
        'root=host rootfstype=virtiofs ro console=ttyS0 quiet panic=-1 '
        # At random addresses, QEMU would translate each program at each run.
        f'norandmaps {options} init=/bin/bash -- {state}/init.sh'
    )
    initramfs = pathlib.Path(kernel_image).with_name(kernel.INITRAMFS)
    return [
        *(_QEMU, '-nodefaults', '-no-user-config', '-no-reboot'),
        *('-display', 'none', '-nic', 'none', '-m', memory),
        *('-object', f'memory-backend-memfd,id=ram,size={memory},share=on'),
        *('-machine', 'q35,memory-backend=ram'),
        *('-chardev', f'socket,id=root,path={state}/root.sock'),
        *('-device', 'vhost-user-fs-pci,chardev=root,tag=host'),
        *('-serial', f'file:{state}/console.log'),
        *('-device', 'virtio-serial-pci'),
        *('-kernel', kernel_image, '-append', arguments),
        *(('-initrd', str(initramfs)) if initramfs.exists() else ()),
    ]


def _ports() -> list[str]:
    options = []
    for port in ('stdout', 'stderr', 'status'):
        options += ['-chardev', f'file,id={port},path={_STATE / port}']
        options += ['-device', f'virtserialport,chardev={port},name={port}']
    return options


def logs(state: pathlib.Path) -> str:
    """Return the end of each log of a VM."""
    return '\n'.join(
        line
        for log in sorted(state.glob('*.log'))
        for line in log.read_text(errors='replace').splitlines()[-40:]
    )


if __name__ == '__main__':
    try:
        sys.exit(boot(Job(**json.loads(sys.argv[1]))))
    except errors.LabError as error:
        print(error, file=sys.stderr)
        sys.exit(2)
