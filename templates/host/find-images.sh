# Asks the registry for the manifest of each image among its arguments, and stores nothing.

# ctr knows nothing of a proxy, mirrors or credentials that were given to containerd itself.
! systemctl show -p Environment containerd | grep -qi '_proxy=' || return 0
! grep -qsE '^[^#]*registry\.(mirrors|configs)\.' /etc/containerd/config.toml || return 0

go_outwards
for image; do
    said=$(timeout 120 ctr content fetch-object --hosts-dir /etc/containerd/certs.d "$image" 2>&1 >/dev/null) && continue
    echo "$said" | tail -n 1
    frame missing "$image"
done
