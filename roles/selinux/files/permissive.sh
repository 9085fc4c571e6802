config=/etc/selinux/config

enforcing_now() { grep -qsx 1 /sys/fs/selinux/enforce; }
enforcing_at_boot() { grep -qsiE '^[[:space:]]*SELINUX="?enforcing' "$config"; }

if [ "$1" = check ]; then
    if enforcing_now || enforcing_at_boot; then echo "make SELinux permissive, now and at boot"; fi
    exit
fi

if enforcing_at_boot; then
    original=/var/lib/kubewright/originals$config
    [ -e "$original" ] || install -D -p -m 644 "$config" "$original"
    sed -E -i --follow-symlinks 's/^[[:space:]]*SELINUX=.*/SELINUX=permissive/' "$config"
fi
if enforcing_now; then setenforce 0; fi
