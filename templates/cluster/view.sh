# What `doctor` wants to know of the API, through this control plane, within seconds. Changes nothing.
# Only the fields that are named leave the host: a pod's environment may hold secrets. Takes: is_whole.

look() {
    timeout 20 kubectl --kubeconfig /etc/kubernetes/admin.conf --server "$(door_of kube-apiserver 6443)" \
        --tls-server-name kubernetes --cache-dir "$kw_run/kubectl" --request-timeout "$seconds" get "$@"
}

# rows RESOURCE FIELDS [OPTION]: a line for each object, with a tab between its fields.
rows() {
    look "$1" --all-namespaces ${3:+"$3"} -o "jsonpath={range .items[*]}$(echo "$2" | sed 's/[^ ]*/{&}/g; s/ /{"\\t"}/g'){\"\\n\"}{end}" >"$kw_dir/$1" &
}

seconds=2500ms
look --raw '/api/v1/nodes?limit=1' >/dev/null
seconds=15s
if $is_whole; then
    waiting='.status..state.waiting'
    rows pods ".metadata.namespace .metadata.name .spec.nodeName .metadata.creationTimestamp .spec.hostNetwork .status.podIP $waiting.reason $waiting.message"
    rows events '.involvedObject.namespace .involvedObject.name .message' --field-selector=reason=FailedCreatePodSandBox
    rows networkpolicies.networking.k8s.io '.metadata.namespace .metadata.name'
    rows daemonsets '.metadata.namespace .metadata.name'
fi
look --raw /api/v1/nodes
frame nodes
$is_whole || exit 0
wait
for resource in pods events networkpolicies.networking.k8s.io daemonsets; do
    cat "$kw_dir/$resource"
    frame "${resource%%.*}"
    rm "$kw_dir/$resource"
done
