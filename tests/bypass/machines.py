# SPDX-License-Identifier: Apache-2.0
"""Usage: machines on_cards | on_two_cpus | with_faults [TEST]

Runs that module's tests, in the lab VM that they need.
"""

import dataclasses
import os
import pathlib
import subprocess
import sys
import tempfile

from os_vif_internalport.bench.lab.sandbox import kernel
from os_vif_internalport.bench.lab.sandbox import launcher
from os_vif_internalport.bench.lab.sandbox import namespaces
from os_vif_internalport.bench.lab.sandbox import vm
from tests.bpf import host
from tests.bypass import on_cards
from tests.bypass import with_faults

CABLE = pathlib.Path(__file__).with_name('cable')


def with_cards(job):
    options = []
    for cable, driver in on_cards.CABLES.items():
        for index in (0, 1):
            name, mac = f'{cable}-{index}', on_cards.mac(cable, index)
            tap = f'tap,id={name},ifname={name},script={CABLE},downscript=no'
            card = f'{driver},netdev={name},mac={mac},romfile='
            options += ['-netdev', tap, '-device', card]
    hold = f'exec "$@" {on_cards.FIRST_NAMESPACE}</proc/self/ns/net'
    return dataclasses.replace(
        job,
        command=['bash', '-c', hold, 'bash', *job.command],
        modules=['virtio_net', 'e1000e'],
        qemu_options=options,
    )


def with_two_cpus(job):
    if vm.has_kvm():
        return job
    # Emulated CPUs can lock up while the kernel patches its own code, so the
    # test starts the second only for its traffic.
    return dataclasses.replace(
        job, qemu_options=['-smp', '2'], kernel_options='maxcpus=1'
    )


def main(module, *test):
    if module == 'on_cards':
        # The cloud's kernel lacks e1000e.
        os.environ[kernel.PACKAGE_VARIABLE] = '6.12-generic'
    linux = kernel.fetch()
    launcher.compile_bytecode()
    name = '.'.join([__package__, module, *test])
    with tempfile.TemporaryDirectory() as folder:
        keep = [linux.root, pathlib.Path(folder)]
        command = [sys.executable, '-m', 'unittest', '-v', name]
        job = vm.Job(
            command=namespaces.wrap(command, keep),
            kernel_image=str(linux.image),
            kernel_root=str(linux.root),
            shares=[],
            count_instructions=module != 'on_two_cpus',
        )
        if module == 'on_cards':
            job = with_cards(job)
        elif module == 'on_two_cpus':
            job = with_two_cpus(job)
        else:
            for start, (file, *fault) in with_faults.IN_C.items():
                its = pathlib.Path(folder, start)
                host.compile_with(its, f'bypass/{file}', *fault)
        environment = os.environ | {
            namespaces.DATAPATH_VARIABLE: 'system',
            'INTERNALPORT_TEST_FULL': '1',
            with_faults.OBJECTS: folder,
        }
        outer = namespaces.wrap(job.command_line(), keep)
        return subprocess.run(outer, env=environment).returncode


if __name__ == '__main__':
    sys.exit(main(*sys.argv[1:]))
