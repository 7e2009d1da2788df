# SPDX-License-Identifier: Apache-2.0
#
# Process 1 of a guest VM, whose root is the lab's. qemu_guest.py puts it
# beside the job. It gives each virtio port a shell.
set -eu
mount -n -t devtmpfs devtmpfs /dev
exec </dev/null >/dev/console 2>&1

declare kernel_root configuration
# shellcheck source=/dev/null
source "${0%/*}/job"
export PATH LC_ALL=C TMPDIR=/dev/shm

mount -n -t proc proc /proc
mkdir /dev/shm
modprobe -d "$kernel_root" virtio_net
ip -batch - <<<"$configuration"

for port in /dev/vport*; do
    bash <>"$port" >&0 2>&0 &
done
wait
