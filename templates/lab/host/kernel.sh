#!/bin/bash
# The kernel is the machine's. This gives the host the parts that are its own, and shields the rest.
set -euo pipefail

# read_only PATH
read_only() {
    mount --bind "$1" "$1"
    mount -o remount,bind,ro "$1"
}

# pretend PATH CONTENT: covers a file of the kernel's with an ordinary one.
pretend() {
    local file=/run/lab/${1//\//-}
    [ -e "$1" ] || return 0
    echo "$2" > "$file"
    mount --bind "$file" "$1"
}

mkdir -p /run/lab

# In its cgroup namespace the host sees only its own subtree, on v1 and v2 alike.
findmnt --list --noheadings --types cgroup,cgroup2 --output TARGET | while read -r hierarchy; do
    mount -o remount,bind,rw "$hierarchy"
done

# This sysfs belongs to the host's network namespace. With the file system itself read-only, and
# not only this mount, a privileged pod on the host's network cannot write to /sys/module either.
mount -o remount,ro /sys

# Only the network's sysctls are per namespace.
read_only /proc/sys
mount --bind /proc/sys/net /proc/sys/net
mount -o remount,bind,rw /proc/sys/net
[ ! -e /proc/sysrq-trigger ] || read_only /proc/sysrq-trigger

# The kubelet does not start unless it finds or can set these.
pretend /proc/sys/kernel/keys/root_maxbytes 25000000
pretend /proc/sys/kernel/keys/root_maxkeys 1000000
pretend /proc/sys/kernel/panic 10
pretend /proc/sys/kernel/panic_on_oops 1
pretend /proc/sys/vm/overcommit_memory 1
pretend /proc/sys/vm/panic_on_oom 0

pretend /proc/swaps "$(head -n 1 /proc/swaps)"
pretend /proc/sys/kernel/random/boot_id "$(< /proc/sys/kernel/random/uuid)"
pretend /sys/class/dmi/id/product_uuid "$(sed -E 's/(.{8})(.{4})(.{4})(.{4})/\1-\2-\3-\4-/' /etc/machine-id)"
ln -sf null /dev/kmsg # the kubelet opens it

# A new namespace inherits the forwarding that Docker turned on. A machine boots without it.
echo 0 > /proc/sys/net/ipv4/ip_forward

mount --make-rshared / # for mount propagation into pods
