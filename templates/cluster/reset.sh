# Takes a node out of its cluster, and removes what served that cluster. Packages, images and the
# settings of the kernel and containerd stay, for a quick rebuild.

systemctl -q disable --now kubewright-peers.timer kubewright-peers.service 2>/dev/null || true

if [ -f "$record/cluster" ]; then
    # From here on, an interruption leaves a host that the next run knows to be half cleared.
    note journal reset
    [ ! -f "$record/ca" ] || cp "$record/ca" "$record/former-ca"
    wipe_node
    systemctl -q disable kubelet 2>/dev/null || true
    drop_chains KUBE-
fi

[ ! -f /usr/local/lib/kubewright/peers ] || [ ! -f "$record/peers" ] || sh -e /usr/local/lib/kubewright/peers undo >&2
[ "$(readlink "$HOME/.kube/config")" != /etc/kubernetes/admin.conf ] || rm "$HOME/.kube/config"
rm -rf /usr/local/lib/kubewright /etc/kubewright /etc/systemd/system/kubewright-peers.*
systemctl daemon-reload
rm -f "$record/peers" "$record/firewall" "$record/unproved" "$record/node" "$record/journal" "$record/cluster"
