# kubectl as the administrator, straight to this control plane. Takes: server, passing.

kube() {
    kubectl --kubeconfig /etc/kubernetes/admin.conf --server "$server" --cache-dir "$kw_run/kubectl" \
        --request-timeout 10s --namespace kube-system "$@"
}

# patiently COMMAND...: for up to a minute, runs it again while it fails in a way that passes.
patiently() {
    patience_ends=$(($(date +%s) + 60))
    until "$@" 2>"$kw_dir/said"; do
        if ! grep -qE "$passing" "$kw_dir/said" || [ "$(date +%s)" -ge "$patience_ends" ]; then
            cat "$kw_dir/said" >&2
            return 1
        fi
        sleep 0.5
    done
}

# kube_apply OBJECTS: the text goes by pipe, because it may hold a secret.
kube_apply() {
    printf '%s' "$1" | kube apply --namespace= --server-side --force-conflicts --field-manager kubewright --validate=false -f - >/dev/null
}

# Deletes every join token that the record says may exist.
revoke_tickets() {
    set --
    for ticket in "$record"/tickets/*; do
        [ ! -e "$ticket" ] || set -- "$@" "bootstrap-token-${ticket##*/}"
    done
    [ $# = 0 ] || kube delete secret --ignore-not-found --wait=false "$@" >/dev/null
    for secret; do rm -f "$record/tickets/${secret#bootstrap-token-}"; done
}

# note_ticket ID: before a token is made, so that the next run revokes it if this one dies.
note_ticket() {
    : >"$record/tickets/$1"
}
