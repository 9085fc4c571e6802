# The cluster's nodes and our ConfigMap, read side by side.

kube get --raw '/api/v1/namespaces/kube-system/configmaps?fieldSelector=metadata.name=kubewright' >"$kw_dir/shared" &
kube get --raw /api/v1/nodes
frame nodes
wait $!
cat "$kw_dir/shared"
frame shared
