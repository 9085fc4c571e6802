# Gives the kubelet the cluster's settings with its own laid over them, and puts the old ones back
# if it does not stay up. Takes: settings.

rm -rf "$kw_dir/kubelet"
mkdir -p "$kw_dir/kubelet" "$patches"
cp -p /var/lib/kubelet/config.yaml "$kw_dir/kubelet"
cp -pr "$patches" "$kw_dir/kubelet"
# Should this be cut short, no settings count as the node's.
old_settings=$(cat "$record/settings" 2>/dev/null) || true
note settings "$unsettled"

write_kubelet_patch
if patiently timeout 300 kubeadm upgrade node phase kubelet-config ${kubelet_patch:+--patches "$patches"} >&2 && restart_kubelet; then
    note settings "$settings"
    exit
fi
cp -p "$kw_dir/kubelet/config.yaml" /var/lib/kubelet
rm -r "$patches"
cp -pr "$kw_dir/kubelet/patches" "$patches"
! restart_kubelet || { note settings "$old_settings" && frame put-back; }
exit 1
