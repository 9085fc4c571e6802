# Runs `kubeadm init` or `join` between the two ends of a journal entry.
# Takes: operation, cluster, node, configuration.

begin() {
    if [ -f "$record/journal" ]; then
        echo "clearing an unfinished $(cat "$record/journal")" >&2
        wipe_node
    fi
    note cluster "$cluster"
    note node "$node"
    : >"$record/unproved"
    note journal "$operation"
    trap 'rm -f "$kw_dir/kubeadm.yaml"' EXIT
    printf '%s' "$configuration" >"$kw_dir/kubeadm.yaml"
}

run_kubeadm() {
    timeout 600 kubeadm "$operation" --config "$kw_dir/kubeadm.yaml" "$@" >&2
}

finish() {
    note ca "$(sed '/^-----END/q' /etc/kubernetes/pki/ca.crt | grep -v '^-----' | tr -d '\n' | sha256sum | cut -d ' ' -f 1)"
    # A power cut must not leave a finished journal beside files that never reached the disk.
    find /etc/kubernetes -type f -exec sync {} +
    rm "$record/journal"
}

# put_file PATH TEXT: for the cluster's shared keys.
put_file() {
    mkdir -p "${1%/*}"
    (umask 077 && printf '%s' "$2" >"$1")
    case $1 in *.crt | *.pub) chmod 644 "$1" ;; esac
}
