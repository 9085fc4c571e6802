# Asks kubeadm which images it will use, and keeps the answer under KEY, so that later runs need
# not start it. The kubeadm configuration is on standard input.
list=/var/lib/kubewright/images

if [ "$1" = check ]; then
    grep -qs "^# $KEY" "$list" || echo "list the cluster's images"
    exit
fi

scratch=$(mktemp -d -p /run/kubewright)
trap 'rm -rf "$scratch"' EXIT
cat >"$scratch/kubeadm.yaml"
# kubeadm only warns of a key that it does not know, and would build a cluster without it. Only
# control planes, and nodes with settings of their own, are STRICT, so that one mistake is one failure.
if ! kubeadm config images list --config "$scratch/kubeadm.yaml" >"$scratch/list" 2>"$scratch/errors" ||
    { "$STRICT" && grep -q 'unknown field' "$scratch/errors"; }; then
    cat "$scratch/errors"
    echo "kubeadm does not accept the settings under \`kubeadm:\` or \`kubelet:\` in the inventory"
    exit 1
fi
echo "# $KEY" >>"$scratch/list"
cp "$scratch/list" "$list"
