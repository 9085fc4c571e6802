# Takes a node out of its cluster, and removes what served that cluster. Packages, images and the
# settings of the kernel and containerd stay, for a quick rebuild.

systemctl -q disable --now kubewright-peers.timer kubewright-peers.service 2>/dev/null || true

if [ -f "$record/cluster" ]; then
    # From here on, an interruption leaves a host that the next run knows to be half cleared.
    note journal reset
    [ ! -f "$record/ca" ] || cp "$record/ca" "$record/former-ca"
    wipe_node
    systemctl -q disable kubelet

    # kube-proxy and the kubelet leave their rules. Nothing else is touched, and no policy is set.
    for table in filter nat mangle; do
        iptables -w -t "$table" -S 2>/dev/null | awk -v table="$table" '
            BEGIN {print "*" table}
            $1 == "-N" && $2 ~ /^KUBE-/ {print ":" $2 " - [0:0]"; ours = ours "-X " $2 "\n"}
            $1 == "-A" && $2 !~ /^KUBE-/ && / -j KUBE-/ {sub(/^-A/, "-D"); unhook = unhook $0 "\n"}
            END {printf "%s%s", unhook, ours; print "COMMIT"}' | iptables-restore -w --noflush
    done
fi

[ ! -f /usr/local/lib/kubewright/peers ] || [ ! -f "$record/peers" ] || sh -e /usr/local/lib/kubewright/peers undo >&2
[ "$(readlink "$HOME/.kube/config")" != /etc/kubernetes/admin.conf ] || rm "$HOME/.kube/config"
rm -rf /usr/local/lib/kubewright /etc/kubewright /etc/systemd/system/kubewright-peers.*
systemctl daemon-reload
rm -f "$record/peers" "$record/firewall" "$record/unproved" "$record/node" "$record/journal" "$record/cluster"
