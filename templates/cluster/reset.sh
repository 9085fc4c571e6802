# Takes a node out of its cluster, and removes what served that cluster. Packages, images and the
# settings of the kernel and containerd stay, for a quick rebuild. Takes: with_etcd, whether a member of
# the external etcd goes too.

systemctl -q disable --now kubewright-peers.timer kubewright-peers.service 2>/dev/null || true
systemctl -q disable --now kubewright-certificates.timer 2>/dev/null || true

if [ -f "$record/cluster" ]; then
    # From here on, an interruption leaves a host that the next run knows to be half cleared.
    note journal reset
    [ ! -f "$record/ca" ] || cp "$record/ca" "$record/former-ca"
    wipe_node
    # Those of `control_plane_files` may hold keys.
    [ ! -f "$record/files" ] || while IFS= read -r path; do [ -z "$path" ] || take_users_file_away "$path"; done <"$record/files"
    systemctl -q disable kubelet 2>/dev/null || true
fi
drop_pod_network

# The passwords of the cluster's registries and proxy. A file's last line lists the keys that are ours.
rm -f /etc/containerd/kubewright/environment
grep -rls '^# Set by kubewright.*"auth"' /etc/containerd | while IFS= read -r file; do
    for registry in $(tail -n 1 "$file" | grep -o '"configs","[^"]*","auth"' | cut -d '"' -f 4 | sort -u); do
        sed -i "/\.configs\.\"\?$registry\"\?\.auth]/,+2d" "$file"
    done
done

[ ! -f /usr/local/lib/kubewright/peers ] || [ ! -f "$record/peers" ] || sh -e /usr/local/lib/kubewright/peers undo >&2
[ "$(readlink "$HOME/.kube/config")" != /etc/kubernetes/admin.conf ] || rm "$HOME/.kube/config"
if $with_etcd; then
    systemctl -q disable --now kubewright-etcd 2>/dev/null || true
    rm -rf /var/lib/kubewright-etcd/member /etc/kubewright-etcd /etc/systemd/system/kubewright-etcd.service
fi
rm -rf /usr/local/lib/kubewright /etc/kubewright /etc/systemd/system/kubewright-peers.* /etc/systemd/system/kubewright-certificates.*
systemctl daemon-reload
rm -rf "$record/backups" "$record/cargo" "$record/etcd-was-empty" "$record/drained" "$record/renewing"
rm -f "$record/peers" "$record/firewall" "$record/unproved" "$record/node" "$record/journal" "$record/cluster"
