# The settings that kubeadm keeps in the cluster, and this kubeadm's defaults. Changes nothing.

# stored LABEL CONFIG_MAP KEY
stored() {
    kube get configmap "$2" --ignore-not-found -o "jsonpath={.data.$3}"
    frame "$1"
}

stored ClusterConfiguration kubeadm-config ClusterConfiguration
stored KubeletConfiguration kubelet-config kubelet
stored KubeProxyConfiguration kube-proxy 'config\.conf'
kubeadm config print init-defaults --component-configs KubeletConfiguration,KubeProxyConfiguration
frame defaults
