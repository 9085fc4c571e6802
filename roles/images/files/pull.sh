# WANTED picks this node's images from kubeadm's list.

# ctr knows nothing of a proxy, mirrors or credentials that were given to containerd itself. Where
# there are any, kubeadm and the kubelet do the pulling.
if systemctl show -p Environment containerd | grep -qi '_proxy=' ||
    grep -v '/etc/containerd/certs.d.$' /etc/containerd/config.toml | grep -qE '^[^#]*(registry\.(mirrors|configs)\.|config_path *= *.[/])'; then
    exit 0
fi

present=$(ctr -n k8s.io images ls -q)
missing=$(grep -v '^#' /var/lib/kubewright/images | grep -E "$WANTED" | grep -vxF "${present:-none}") || true

if [ "$1" = check ]; then
    for image in $missing; do echo "pull $image"; done
    exit
fi

# From 2.0, ctr reads the registry folder only when it pulls by itself.
itself=
ctr --version | grep -qE ' v?1\.' || itself=--local

pull() {
    for pause in 1 3 last; do
        said=$(ctr -n k8s.io images pull $itself --hosts-dir /etc/containerd/certs.d "$1" 2>&1 >/dev/null) && return
        case $pause:$said in
            last:*) break ;;
            *timeout* | *'connection reset'* | *EOF* | *'status'*' 50'[234]*) sleep "$pause" ;;
            *) break ;;
        esac
    done
    echo "cannot pull $1: $said"
    return 1
}

pulls=
for image in $missing; do
    pull "$image" &
    pulls="$pulls $!"
done
status=0
for pull in $pulls; do wait "$pull" || status=1; done
exit "$status"
