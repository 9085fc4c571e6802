#!/bin/bash
# kubernetes-images.sh VERSION CONDA ETCD_DEBS: adds the images that a version needs to the registry.
# shellcheck source-path=SCRIPTDIR source=common.sh
. "$(dirname "$0")/common.sh"

version=$1
conda=$2
etcd_debs=$3
wanted=$("$conda/bin/kubeadm" config images list --kubernetes-version "$version")

# tag_of NAME: the tag that this kubeadm asks for.
tag_of() {
    sed -n "s|.*/$1:||p" <<< "$wanted"
}

for name in kube-apiserver kube-controller-manager kube-scheduler; do
    add_programs "$name" "$conda/bin/$name"
    make_image "$name" "$name" "v$version" "$name"
done

extensions=/usr/lib/x86_64-linux-gnu/xtables
add_programs kube-proxy "$conda/bin/kube-proxy" /usr/sbin/{conntrack,nft,xtables-nft-multi}
add_libraries kube-proxy "$extensions"/*.so
install -D -m 644 -t "kube-proxy$extensions" "$extensions"/*.so
install -D -m 644 -t kube-proxy/etc /etc/protocols
for name in ip{,6}tables{,-restore,-save}; do
    ln -s xtables-nft-multi "kube-proxy/usr/local/bin/$name"
done
make_image kube-proxy kube-proxy "v$version" kube-proxy

add_programs coredns "$conda/bin/coredns" /bin/busybox
install -m 644 /lab/images/coredns.sh coredns/
make_image coredns coredns "$(tag_of coredns)" busybox sh /coredns.sh

# Like the real pause, catatonit reaps orphans and exits on SIGTERM.
add_programs pause /usr/bin/catatonit
make_image pause pause "$(tag_of pause)" catatonit -P

# One etcd serves every version: the lab's inventory names this tag.
unpack_deb "$etcd_debs" etcd-server etcd-unpacked
unpack_deb "$etcd_debs" etcd-client etcd-unpacked
add_programs etcd etcd-unpacked/usr/bin/{etcd,etcdctl}
make_image etcd etcd 3.5.16-0 etcd

# Aliyun keeps the same images side by side, in one folder.
mkdir -p "$REGISTRY/repositories/google_containers"
for name in kube-apiserver kube-controller-manager kube-scheduler kube-proxy coredns pause etcd; do
    ln -sfn "../$name" "$REGISTRY/repositories/google_containers/$name"
done
