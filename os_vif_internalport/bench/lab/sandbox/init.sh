#!/bin/bash
# SPDX-License-Identifier: Apache-2.0
#
# Process 1 of the lab VM, whose root is the host's. vm.py puts it in
# /run/vm, beside the job. If it fails, the kernel panics and QEMU exits.
set -eu
export PATH=/usr/sbin:/usr/bin:/sbin:/bin

mount -n -t devtmpfs devtmpfs /dev
exec </dev/null >/dev/console 2>&1
mount -n -t proc proc /proc
mount -n -t sysfs sysfs /sys
mkdir /dev/pts /dev/shm
mount -n -t devpts devpts /dev/pts
ln -s /proc/self/fd /dev/fd
ln -s fd/0 /dev/stdin
ln -s fd/1 /dev/stdout
ln -s fd/2 /dev/stderr

declare kernel_root directory
declare -a needed modules shares command
# shellcheck source=/dev/null
source /run/vm/job

# The file system has to be writable for any mount of it to be so.
mount -n -o remount,rw /
for share in "${shares[@]}"; do
    mount -n --bind "$share" "$share"
done
mount -n -o remount,bind,ro /

# The modules are not in /lib/modules, where the kernel would look.
printf '#!/bin/bash\nexec modprobe -d %q "$@"\n' "$kernel_root" >/dev/modprobe
chmod +x /dev/modprobe
echo /dev/modprobe >/proc/sys/kernel/modprobe
/dev/modprobe -a "${needed[@]}"
# Of KVM's modules, only the one for this processor loads.
for module in "${modules[@]}"; do
    /dev/modprobe -q "$module" || true
done

declare -A port
for device in /sys/class/virtio-ports/*; do
    port[$(<"$device/name")]=/dev/${device##*/}
done

# A port can be opened only once, so the command gets pipes.
exec 3> >(cat >"${port[stdout]}") 4> >(cat >"${port[stderr]}")
cd "$directory"
status=0
"${command[@]}" >&3 2>&4 3>&- 4>&- || status=$?
exec 3>&- 4>&-
wait
echo $status >"${port[status]}"

echo o >/proc/sysrq-trigger
sleep infinity
