# SPDX-License-Identifier: Apache-2.0
"""Usage: vm.py prepare | boot LINK...

The lab VM as ``compute2``, for a machine without the kernel datapath.

prepare
    Outside the cloud: makes the state's folder "vm", if the VM is needed.
boot
    Inside it: runs the VM, with a network card on each tap that is named.
"""

import os
import pathlib
import sys

from os_vif_internalport.bench.lab.sandbox import errors
from os_vif_internalport.bench.lab.sandbox import kernel
from os_vif_internalport.bench.lab.sandbox import launcher
from os_vif_internalport.bench.lab.sandbox import vm

STATE = pathlib.Path(os.environ['CLOUD_STATE'])
KERNEL = STATE / 'vm/kernel'


def prepare():
    if launcher.has_kernel_datapath():
        return
    vm.check_host()
    KERNEL.parent.mkdir()
    KERNEL.symlink_to(kernel.fetch().root)
    launcher.compile_bytecode()


def boot(*links):
    # A fifth level of page tables only slows an emulated CPU.
    options = ['-global', 'max-x86_64-cpu.la57=off']
    for link in links:
        # Without that header the card has no offloads. The userspace datapath
        # at the other end could not finish their work.
        tap = f'ifname={link},vnet_hdr=off,script=no,downscript=no'
        options += ['-netdev', f'tap,id={link},{tap}']
        options += ['-device', f'virtio-net-pci,netdev={link},romfile=']
    linux = kernel.Kernel(KERNEL.resolve())
    return vm.boot(
        vm.Job(
            command=[str(pathlib.Path(__file__).with_name('in-vm')), *links],
            kernel_image=str(linux.image),
            kernel_root=str(linux.root),
            shares=[str(STATE)],
            count_instructions=False,
            modules=['virtio_net', 'loop', *launcher.FOR_VMS],
            qemu_options=options,
        )
    )


if __name__ == '__main__':
    try:
        sys.exit(
            {'prepare': prepare, 'boot': boot}[sys.argv[1]](*sys.argv[2:])
        )
    except errors.LabError as error:
        sys.exit(str(error))
