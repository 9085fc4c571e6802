# After a reset: clears what another cluster's pod network left. Its files are kept among the originals.
# Takes: old_ca, old_links, needs_etcd.

# No manifest has said that this data was the cluster's, so it is only moved out of the way.
if $needs_etcd; then
    aside=/var/lib/etcd-before-$(date +%Y%m%d-%H%M%S)
    for entry in /var/lib/etcd/*; do
        if [ -e "$entry" ] && [ "$entry" != /var/lib/etcd/lost+found ]; then
            (umask 077 && mkdir -p "$aside")
            mv "$entry" "$aside"
        fi
    done
fi

drop_calicos_routes

# Only the files go: containerd watches the folder, and does not notice a new one.
mkdir -p /etc/cni/net.d
for file in /etc/cni/net.d/* "$HOME/.kube/config"; do
    [ -f "$file" ] || continue
    case $file in */net.d/*podman* | */net.d/nerdctl*) continue ;; esac
    # A kubeconfig for some third cluster is none of our business.
    [ "$file" != "$HOME/.kube/config" ] || grep -qF "${old_ca:-no such text}" "$file" || continue
    grep -oE '"name" *: *"[[:alnum:]][[:alnum:]_.-]*"' "$file" | cut -d '"' -f 4 | while read -r network; do
        rm -rf "/var/lib/cni/networks/$network"
    done
    remember "$file"
    rm "$file"
done
rm -rf /var/lib/calico /var/lib/weave /run/flannel /run/calico/*.ctl

drop_links "$old_links"
drop_chains 'cali|FLANNEL-|WEAVE|weave-|CILIUM'

# A containerd that lost its folder earlier says "cni plugin not initialized" until it is restarted.
! systemctl -q is-active containerd || systemctl restart containerd
