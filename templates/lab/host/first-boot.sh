#!/bin/bash
# Gives a new host what it keeps for life, as an installer would.
set -euo pipefail

echo "$HOSTNAME" > /etc/hostname
chmod 644 /etc/hostname /etc/hosts /etc/resolv.conf # Docker makes its mount points executable

rm -f /etc/ssh/ssh_host_*
ssh-keygen -q -t ed25519 -N '' -f /etc/ssh/ssh_host_ed25519_key
install -d -o ops -g ops -m 700 ~ops/.ssh
install -o ops -g ops -m 600 /dev/null ~ops/.ssh/authorized_keys
echo "$AUTHORIZED_KEY" > ~ops/.ssh/authorized_keys

if [ -e /usr/lib/systemd/systemd-resolved ]; then
    mkdir -p /etc/systemd/resolved.conf.d
    printf '%s\n' '[Resolve]' "DNS=$NAMESERVER" FallbackDNS= LLMNR=no MulticastDNS=no > /etc/systemd/resolved.conf.d/lab.conf
    ln -sf ../run/systemd/resolve/stub-resolv.conf /etc/resolv.conf
else
    echo "nameserver $NAMESERVER" > /etc/resolv.conf
fi

if [ -n "${MIRROR:-}" ]; then
    for sources in /etc/apt/sources.list.d/ubuntu.sources /etc/yum.repos.d/centos.repo; do
        [ ! -f "$sources" ] || sed -i "s|//mirror.invalid/|//$MIRROR/|" "$sources"
    done
fi

# Last, because it marks the first boot as done.
tr -d - < /proc/sys/kernel/random/uuid > /etc/machine-id
