#!/bin/bash
# PID 1 of a host until systemd takes over. It runs at every boot.
#
#   AUTHORIZED_KEY  the public key that logs in as ops
#   NAMESERVER      the upstream DNS server
#   MIRROR          the mirror's address, in a closed lab only
set -euo pipefail
: "${AUTHORIZED_KEY:?}" "${NAMESERVER:?}"
here=$(dirname "$0")

# Docker mounts its own copies of these, and rewrites them at each start. A machine's are plain files.
hosts=$(< /etc/hosts)
umount /etc/hosts /etc/hostname /etc/resolv.conf

if [ ! -s /etc/machine-id ]; then
    echo "$hosts" > /etc/hosts
    bash "$here/first-boot.sh"
fi
bash "$here/kernel.sh"

if [ -n "${MIRROR:-}" ]; then
    # kubeadm and Service addresses need a default route. Without a gateway it leads nowhere.
    ip route replace default dev eth0
    [ -z "$(ip -6 address show eth0 scope global)" ] || ip -6 route replace default dev eth0
fi

exec env -i container=docker /usr/lib/systemd/systemd
