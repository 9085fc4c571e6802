#!/bin/bash
# PID 1 of a host until systemd takes over. It runs at every boot.
#
#   AUTHORIZED_KEY  the public key that logs in as ops
#   NAMESERVER      the upstream DNS server
#   MIRROR          the mirror's address, in a closed lab only
#   IPV6_ADDRESS    the host's own, if it is to have one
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
fi

# Docker would turn on this machine's own forwarding for an IPv6 network. Its bridge passes IPv6 all the same.
if [ -n "${IPV6_ADDRESS:-}" ]; then
    for link in default lo eth0; do echo 0 > "/proc/sys/net/ipv6/conf/$link/disable_ipv6"; done
    ip address add "$IPV6_ADDRESS/64" dev eth0 nodad
    ip -6 route replace default dev eth0
fi

exec env -i container=docker /usr/lib/systemd/systemd
