#!/bin/bash
# Runs inside the new system. Software emulation is slow, so a boot is left as little to do as possible.
set -euo pipefail
[ -e /tmp/key.pub ] || { echo "Only image.sh may run this." >&2 && exit 1; }

kernel=$(ls /lib/modules)
ln "/boot/vmlinuz-$kernel" /boot/kernel
mktirfs -o /boot/initrd -m no -M no --include-modules=virtio_pci,virtio_blk,virtio_net,ext4 "$kernel"

echo vm > /etc/hostname
printf '%s\n' '127.0.0.1 localhost' '127.0.1.1 vm' > /etc/hosts
: > /etc/resolv.conf
rm -f /etc/apt/sources.list /etc/apt/sources.list.d/* /etc/apt/apt.conf.d/99mmdebstrap

useradd --create-home --shell /bin/bash --password '*' ops
install -D -m 644 /tmp/key.pub /home/ops/.ssh/authorized_keys
chown -R ops: /home/ops
echo 'ops ALL=(ALL) NOPASSWD: ALL' > /etc/sudoers.d/ops
chmod 440 /etc/sudoers.d/ops
# The default key exchange is slow to emulate.
printf '%s\n' 'HostKey /etc/ssh/ssh_host_ed25519_key' 'KexAlgorithms curve25519-sha256' > /etc/ssh/sshd_config.d/vm.conf
sed -i /pam_motd/d /etc/pam.d/sshd

# Not zeros: mke2fs would turn them into holes, which swapon refuses.
head -c 64M /dev/zero | tr '\0' x > /swapfile
chmod 600 /swapfile
mkswap --quiet /swapfile
printf '%s\n' '/dev/vda / ext4 defaults 0 0' '/swapfile none swap sw 0 0' > /etc/fstab

cat > /etc/systemd/system/vm-network.service << 'END'
[Unit]
Description=The address that qemu forwards to
Before=network.target

[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=ip address add 10.0.2.15/24 dev eth0
ExecStart=ip link set eth0 up
ExecStart=ip route add default via 10.0.2.2

[Install]
WantedBy=multi-user.target
END

cat > /etc/systemd/system/vm-ready.service << 'END'
[Unit]
Description=Tell the test that the boot is over
After=multi-user.target

[Service]
Type=oneshot
ExecStart=echo vm-is-ready
StandardOutput=file:/dev/ttyS0

[Install]
WantedBy=multi-user.target
END

systemctl enable vm-network.service vm-ready.service
systemctl disable nfs-server.service nfs-blkmap.service nfs-client.target rpcbind.service e2scrub_reap.service
systemctl enable rpcbind.socket
# D-Bus starts these when they are asked for.
rm /lib/systemd/system/multi-user.target.wants/{dbus,systemd-logind}.service
rm -r /var/log/journal
systemctl mask getty.target timers.target systemd-pstore.service systemd-random-seed.service \
    systemd-binfmt.service proc-sys-fs-binfmt_misc.automount dev-hugepages.mount \
    sys-kernel-{config,debug,tracing}.mount sys-fs-fuse-connections.mount modprobe@{drm,efi_pstore}.service
