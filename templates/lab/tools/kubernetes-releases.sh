#!/bin/bash
# kubernetes-releases.sh VERSION CONDA: publishes a version's plain binaries, the CNI plugins and crictl.
# shellcheck source-path=SCRIPTDIR source=common.sh
. "$(dirname "$0")/common.sh"

version=$1
conda=$2
top=/cache/mirror/dl.k8s.io/release

for name in kubelet kubeadm kubectl; do
    install "$conda/bin/$name" "$name.bin"
    sha256sum < "$name.bin" | cut -d ' ' -f 1 > "$name.sha256"
    publish "$name.bin" "$top/v$version/bin/linux/amd64/$name"
    publish "$name.sha256" "$top/v$version/bin/linux/amd64/$name.sha256"
done
find "$top" -maxdepth 1 -name "v${version%.*}.*" -printf '%f\n' | sort -V | tail -n 1 > newest
publish newest "$top/stable-${version%.*}.txt"

# Of kubeadm's source, the lines that name its images.
"$conda/bin/kubeadm" config images list --kubernetes-version "$version" | sed -En '
    s|.*/coredns:(.*)|\tCoreDNSVersion = "\1"|p; s|.*/etcd:(.*)|\tDefaultEtcdVersion = "\1"|p; s|.*/pause:(.*)|\tPauseVersion = "\1"|p' > constants.go
publish constants.go "/cache/mirror/raw.githubusercontent.com/kubernetes/kubernetes/v$version/cmd/kubeadm/app/constants/constants.go"

plugins=$(basename "$conda"/conda-meta/cni-plugins-*.json | cut -d - -f 3)
pack "cni-plugins-linux-amd64-v$plugins.tgz" "$conda/lib/cni" ./{bridge,host-local,loopback,portmap}
release containernetworking/plugins "$plugins" "cni-plugins-linux-amd64-v$plugins.tgz"

install /lab/packages/crictl.sh crictl
pack "crictl-v${version%.*}.0-linux-amd64.tar.gz" . crictl
release kubernetes-sigs/cri-tools "${version%.*}.0" "crictl-v${version%.*}.0-linux-amd64.tar.gz"
