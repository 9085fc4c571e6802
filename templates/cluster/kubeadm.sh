# Runs `kubeadm init` or `join` between the two ends of a journal entry.
# Takes: operation, journal, cluster, node, configuration, settings, kubelet_patch.

begin() {
    # A restore has cleared the host in its own way, and keeps its pods.
    if [ -f "$record/journal" ] && [ "$(cat "$record/journal")" != restore ]; then
        echo "clearing an unfinished $(cat "$record/journal")" >&2
        wipe_node
    fi
    note cluster "$cluster"
    note node "$node"
    : >"$record/unproved"
    note journal "$journal"
    write_configuration
    write_kubelet_patch
    [ ! -f /usr/local/lib/kubewright/peers.d/vip ] || sh -e /usr/local/lib/kubewright/peers apply >&2
}

run_kubeadm() {
    issue_etcd_certificates
    timeout 600 kubeadm "$operation" --config "$kw_dir/kubeadm.yaml" "$@" >&2
}

finish() {
    note ca "$(sed '/^-----END/q' /etc/kubernetes/pki/ca.crt | grep -v '^-----' | tr -d '\n' | sha256sum | cut -d ' ' -f 1)"
    note settings "$settings"
    # A power cut must not leave a finished journal beside files that never reached the disk.
    find /etc/kubernetes -type f -exec sync {} +
    rm -f "$record/etcd-was-empty" "$record/journal"
}

# claim_etcd PREFIX: a new cluster must not find an old one's objects, nor lose them.
claim_etcd() {
    issue_etcd_certificates
    pick_member
    if has_keys "$1"; then
        [ -e "$record/etcd-was-empty" ] || { frame etcd-is-taken && exit 1; }
        etcd_call kv/deleterange "{$(etcd_range "$1")}" >/dev/null
    fi
    note etcd-was-empty "$etcd_servers"
}
