# Swap comes back through fstab, swap units, partition discovery and zram. Masking swap.target
# stops all that systemd starts; the two services and fstab (for `swapon -a`) need their own word.

fstab_entry='^[[:space:]]*[^#[:space:]][^[:space:]]*[[:space:]]+[^[:space:]]+[[:space:]]+swap([[:space:]]|$)'

active() { [ "$(grep -c '' /proc/swaps)" -gt 1 ]; }
listed() { grep -qsE "$fstab_entry" /etc/fstab; }
services() {
    for name in zramswap dphys-swapfile zram-config; do
        [ ! -e "/etc/systemd/system/multi-user.target.wants/$name.service" ] || echo "$name"
    done
}

if [ "$1" = check ]; then
    if active || listed; then echo "turn swap off, now and at boot"; fi
    exit
fi

if listed; then
    original=/var/lib/kubewright/originals/etc/fstab
    [ -e "$original" ] || install -D -p -m 644 /etc/fstab "$original"
    sed -E -i --follow-symlinks "/$fstab_entry/s/^/# turned off for Kubernetes: /" /etc/fstab
fi
for name in $(services); do systemctl disable --now "$name"; done
systemctl mask swap.target
swapoff -a
