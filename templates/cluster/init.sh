# Takes: token_id, objects, dns_patch.

begin
note_ticket "$token_id"
run_kubeadm --skip-token-print
printf '%s' "$dns_patch" >"$kw_dir/dns.json"
case $configuration in
    *'"addon/coredns"'* | *'"addon"'*) ;;
    *) kube patch deployment coredns --patch-file "$kw_dir/dns.json" >&2 ;;
esac
kube_apply "$objects"
revoke_tickets
finish
