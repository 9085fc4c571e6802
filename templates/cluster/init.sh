# After `begin`. Takes: token_id, objects, dns_patch.

note_ticket "$token_id"
run_kubeadm --skip-token-print
[ -z "$dns_patch" ] || patiently kube patch deployment coredns -p "$dns_patch" >&2
patiently kube_apply "$objects"
patiently revoke_tickets

# A kubelet that starts before the controller manager can approve it backs off for many seconds.
ends=$(($(date +%s) + 120))
until kube get --raw /api/v1/namespaces/kube-system/serviceaccounts/default >/dev/null 2>&1; do
    [ "$(date +%s)" -lt "$ends" ] || { echo "the controller manager has not started after 120 s" >&2 && exit 1; }
    sleep 0.2
done
finish
