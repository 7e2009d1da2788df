#!/bin/bash
# SPDX-License-Identifier: Apache-2.0
#
# Usage: namespaces.sh [DIRECTORY...] -- COMMAND...
#
# Process 1 of the lab's fresh namespaces. It furnishes them, keeping each
# DIRECTORY in view, and runs COMMAND. When it ends, for any reason, the
# kernel takes down every process, device, rule and mount of the lab.
set -eu

if [[ $$ != 1 ]]; then
    echo "$0 runs only as process 1 of the lab" >&2
    exit 2
fi
trap 'echo "the lab could not set up its namespaces" >&2; exit 2' ERR

# A descriptor still reaches a directory after a mount has covered it.
declare -A kept
while [[ $1 != -- ]]; do
    exec {descriptor}<"$1"
    kept[$1]=$descriptor
    shift
done
shift

mount -n -t sysfs sysfs /sys
mount -n -t tmpfs -o mode=755 tmpfs /run
mount -n -t tmpfs tmpfs /tmp
mount -n -t tmpfs tmpfs /dev/shm
mkdir /run/lock /run/openvswitch

for directory in "${!kept[@]}"; do
    descriptor=${kept[$directory]}
    mkdir -p "$directory"
    mount -n --no-canonicalize --rbind "/proc/self/fd/$descriptor" "$directory"
    exec {descriptor}<&-
done
cd "$PWD"

# Neutron cannot be imported without a host name.
echo internalport-lab >/proc/sys/kernel/hostname
ip link set lo up
if [[ -d /proc/sys/net/bridge ]]; then
    echo 1 >/proc/sys/net/bridge/bridge-nf-call-iptables
    echo 1 >/proc/sys/net/bridge/bridge-nf-call-ip6tables
fi
touch /run/internalport-lab

# No exec: the shell stays to reap the daemons that COMMAND orphans.
status=0
TMPDIR=/tmp "$@" || status=$?
exit $status
