# A link stays right when the certificates are renewed. A kubeconfig that root already has is kept.
config=$HOME/.kube/config
if [ -e "$config" ] || [ -L "$config" ]; then exit 0; fi

if [ "$1" = check ]; then
    echo "link $config to the cluster's admin.conf"
else
    mkdir -p "$HOME/.kube"
    ln -s /etc/kubernetes/admin.conf "$config"
fi
