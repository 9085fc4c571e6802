# peers check|apply|refresh|undo: brings this node in line with the list of nodes, through the
# scripts in peers.d. Written by kubewright.
#
# The list has a line for each node: name, address, pod ranges, control-plane or worker, and in a
# cluster of both families its second address.
export PEERS=/var/lib/kubewright/peers LC_ALL=C
# shellcheck source=/dev/null
. /etc/kubewright/node.env

# Lets a node that was down catch up by itself. On any failure the last copy stays.
fetch() {
    identity=/var/lib/kubelet/pki/kubelet-client-current.pem
    [ -e "$identity" ] && systemctl -q is-active kubelet || return 0
    answer=$(curl -q -fsS --globoff --noproxy '*' --max-time 10 --cacert /etc/kubernetes/pki/ca.crt --cert "$identity" --key "$identity" \
        "https://$ENDPOINT/api/v1/namespaces/kube-system/configmaps/kubewright?pretty=false") || return 0
    printf '%b' "$(printf %s "$answer" | sed -n 's/.*"peers":"\([^"]*\)".*/\1/p')" >"$PEERS.new"
    if grep -q ' control-plane' "$PEERS.new" &&
        ! grep -qvxE '[a-z0-9][a-z0-9.-]* [0-9a-f.:]+ [0-9a-f.:/,]+ (control-plane|worker)( [0-9a-f.:]+)?' "$PEERS.new"; then
        # A run that holds the host's lock knows better.
        mkdir -p /run/kubewright && chmod 700 /run/kubewright
        flock -n /run/kubewright/lock mv "$PEERS.new" "$PEERS" || true
    fi
    rm -f "$PEERS.new"
}

action=$1
if [ "$action" = refresh ]; then
    fetch
    action=apply
fi
if [ "$action" != check ]; then
    exec 8>/run/kubewright-peers.lock
    flock -w 300 8
fi

status=0
for part in /usr/local/lib/kubewright/peers.d/*; do
    sh -e "$part" "$action" 8>&- || status=1
done
exit "$status"
