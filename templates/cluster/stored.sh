# The settings that kubeadm keeps in the cluster, and this kubeadm's defaults. Changes nothing.

# stored LABEL CONFIG_MAP KEY
stored() {
    kube get configmap "$2" --ignore-not-found -o "jsonpath={.data.$3}"
    frame "$1"
}

stored ClusterConfiguration kubeadm-config ClusterConfiguration
# Before 1.24 its name has the minor in it.
kubelet_config=$(kube get configmap kubelet-config kubelet-config-1.23 --ignore-not-found -o 'jsonpath={.items[*].metadata.name}' | cut -d ' ' -f 1)
stored KubeletConfiguration "${kubelet_config:-kubelet-config}" kubelet
stored KubeProxyConfiguration kube-proxy 'config\.conf'
kubeadm config print init-defaults --component-configs KubeletConfiguration,KubeProxyConfiguration
frame defaults
