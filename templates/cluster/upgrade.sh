# kubeadm's part in upgrading a node, and the kubelet's. Takes: version, ignored.

run_upgrade() {
    write_kubelet_patch
    timeout 1500 kubeadm upgrade "$@" --patches "$patches" --ignore-preflight-errors "$ignored" >&2
}

# The first control plane upgrades the cluster's own settings too.
upgrade_control_plane() {
    stored=$(patiently kube get configmap kubeadm-config -o 'jsonpath={.data.ClusterConfiguration}')
    if echo "$stored" | grep -qx "kubernetesVersion: v$version" && ! grep -qsx apply "$record/upgrading"; then
        note upgrading node
        patiently run_upgrade node
    else
        note upgrading apply
        patiently run_upgrade apply "v$version" --yes
    fi
    await_control_plane
    # kubeadm leaves a copy of etcd's data at each upgrade, for ever. We have taken a backup.
    rm -rf /etc/kubernetes/tmp/kubeadm-backup-etcd-*
    rm "$record/upgrading"
}

upgrade_kubelet() {
    if [ -f "$manifests/kube-apiserver.yaml" ]; then
        restart_kubelet
        # Some releases' kubelets restart every container that an older one started.
        sleep 2
        await_control_plane
    else
        patiently run_upgrade node
        restart_kubelet
    fi
}
