# Gives this host a new list of nodes. Takes: peers.

[ -f /usr/local/lib/kubewright/peers ] || return 0
printf '%s' "$peers" >/var/lib/kubewright/peers.told
mv /var/lib/kubewright/peers.told /var/lib/kubewright/peers
sh -e /usr/local/lib/kubewright/peers apply >&2
