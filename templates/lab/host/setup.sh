#!/bin/bash
# The build step of a host's image.
set -euo pipefail
umask 022
cd "$(dirname "$0")"

# missing 2|3: the packages, from that column of needs.txt, whose file the base image lacks.
missing() {
    grep -v '^#' needs.txt | while read -r -a row; do
        [ -e "${row[0]}" ] || [ "${row[$1 - 1]}" = - ] || echo "${row[$1 - 1]}"
    done
}

# A stand-in lacks nothing, so its host builds with no network.
if command -v apt-get > /dev/null; then
    mapfile -t packages < <(missing 2)
    if [ ${#packages[@]} -gt 0 ]; then
        apt-get update
        DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends ca-certificates "${packages[@]}"
        rm -rf /var/lib/apt/lists/*
    fi
    rm -f /usr/sbin/policy-rc.d # Ubuntu's image keeps packages from starting their services
    systemctl enable systemd-resolved.service
else
    mapfile -t packages < <(missing 3)
    if [ ${#packages[@]} -gt 0 ]; then
        dnf install --assumeyes --setopt=install_weak_deps=False "${packages[@]}"
        dnf clean all
    fi
fi

cp -r --no-preserve=mode root/. /
if [ -e /usr/lib/systemd/system/ssh.service ]; then
    systemctl disable ssh.socket # Ubuntu's default, which would answer before the firewall is up
    sshd=ssh.service
else
    sshd=sshd.service
fi
install -D -m 644 sshd-order.conf "/etc/systemd/system/$sshd.d/lab.conf"
systemctl enable "$sshd" lab-halt.service
systemctl set-default multi-user.target
grep -v '^#' masked.txt | xargs systemctl mask

useradd --create-home --shell /bin/bash --password '*' ops
chmod 440 /etc/sudoers.d/ops
# EL's is mode 0, which PAM cannot read under the AppArmor profile that an Ubuntu machine gives its helper.
chmod u+r /etc/shadow

# Each host makes its own at first boot.
: > /etc/machine-id
rm -f /var/lib/dbus/machine-id /etc/ssh/ssh_host_*
