# Undoing an init or join, and what pod networks make. Only for a host whose record names our cluster.

# kubeadm empties the kubelet's folder, and with it any volume that it has failed to unmount there.
unmount_volumes() {
    folder=$(readlink -m /var/lib/kubelet)
    volumes() { FOLDER=$folder/ awk 'index($2, ENVIRON["FOLDER"]) == 1 {gsub(/\\/, "\\0", $2); print $2}' /proc/mounts | sort -r; }
    volumes | while read -r volume; do umount --lazy "$(printf '%b' "$volume")" || true; done
    [ -z "$(volumes)" ] && return
    echo "a volume cannot be unmounted, and would be emptied: $(volumes | head -n 1)" >&2
    exit 1
}

wipe_node() {
    # etcd's data goes only if a manifest of this cluster says that it is ours.
    etcd_data=$(sed -n 's/^ *- --data-dir=//p' /etc/kubernetes/manifests/etcd.yaml 2>/dev/null) || true
    [ -z "$etcd_data" ] || note etcd-data "$etcd_data"
    # The member has been taken out from the cluster's side. kubeadm's own phase for that empties
    # /var/lib/etcd whoever owns it, and waits for an API server that may be gone.
    rm -f /etc/kubernetes/admin.conf
    systemctl stop kubelet 2>/dev/null || true
    unmount_volumes
    # Containers outlive a containerd that has stopped or crashed, and only it can remove them.
    timeout 60 systemctl start containerd 2>/dev/null || true
    if command -v kubeadm >/dev/null; then
        timeout 300 kubeadm reset --force --cri-socket unix:///run/containerd/containerd.sock --skip-phases remove-etcd-member >&2
    else
        rm -rf /etc/kubernetes/*.conf /etc/kubernetes/manifests/* /etc/kubernetes/pki/*
    fi

    # kubeadm only warns of containers that it could not remove, and they would keep their ports.
    for task in $(ctr -n k8s.io tasks ls -q 2>/dev/null); do ctr -n k8s.io tasks delete --force "$task" >/dev/null 2>&1 || true; done
    if [ -s "$record/etcd-data" ] && ss -ltnp | grep -E '"(etcd|kube-apiserver)"' >&2; then
        echo "these still run, and containerd does not know them: end them, or reboot" >&2
        exit 1
    fi
    [ ! -s "$record/etcd-data" ] || rm -rf "$(cat "$record/etcd-data")/member"
    rm -rf "$record"/tickets/* "$record/ca" "$record/etcd-data" "$record/settings" "$record/before-change" "$record/upgrading" "$record/former-node" "$record/adopted"
}

# drop_chains PREFIXES: removes the iptables chains and ipsets whose names start so, and the jumps to
# those chains. Nothing else is touched, and no policy is set.
drop_chains() {
    [ -n "$1" ] || return 0
    for tool in iptables ip6tables; do
        for table in filter nat mangle raw; do
            rules=$("$tool" -w -t "$table" -S 2>/dev/null) || continue
            echo "$rules" | grep -qE "^-N ($1)" || continue
            echo "$rules" | awk -v table="$table" -v ours="^($1)" -v jump=" -[jg] ($1)" '
                BEGIN {print "*" table}
                $1 == "-N" && $2 ~ ours {print ":" $2 " - [0:0]"; drop = drop "-X " $2 "\n"}
                $1 == "-A" && $2 !~ ours && $0 ~ jump {sub(/^-A/, "-D"); unhook = unhook $0 "\n"}
                END {printf "%s%s", unhook, drop; print "COMMIT"}' | "$tool-restore" -w --noflush
        done
    done
    ipset list -name 2>/dev/null | grep -E "^($1)" | while read -r set; do ipset destroy "$set" || true; done
}

links_like() {
    ip -o link | awk -F '[:@] *' '{print $2}' | grep -E "$1" || true
}

drop_links() {
    for link in $(links_like "$1"); do
        # The kernel's own tunl0 cannot be deleted.
        ip link delete "$link" 2>/dev/null || ip address flush dev "$link" 2>/dev/null || true
    done
}

# Without Calico, BIRD's routes are the host's own.
drop_calicos_routes() {
    grep -qs calico /etc/cni/net.d/* || return 0
    for family in -4 -6; do
        ip "$family" route flush proto bird 2>/dev/null || true
        ip "$family" route flush proto 80 2>/dev/null || true
    done
}

# Clears what the cluster's own pod network and kube-proxy made, as this node's settings list it.
drop_pod_network() (
    if [ -f "$record/cluster" ]; then
        drop_chains KUBE-
        for family in ip ip6; do nft delete table "$family" kube-proxy 2>/dev/null || true; done
        [ ! -e /sys/class/net/kube-ipvs0 ] || { ip link delete kube-ipvs0 && ipvsadm --clear; } || true
    fi
    [ -f /etc/kubewright/node.env ] || exit 0
    # shellcheck source=/dev/null
    . /etc/kubewright/node.env
    [ -n "$PLUGIN_FILES" ] || exit 0
    drop_calicos_routes
    [ ! -f "$record/peers" ] || cut -d ' ' -f 3 "$record/peers" | tr , '\n' | while read -r range; do ip route delete "$range" 2>/dev/null || true; done
    drop_links "$PLUGIN_LINKS"
    drop_chains "$PLUGIN_CHAINS"
    # shellcheck disable=SC2086 # globs
    rm -rf $PLUGIN_FILES
)
