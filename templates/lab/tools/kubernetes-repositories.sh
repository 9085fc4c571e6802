#!/bin/bash
# kubernetes-repositories.sh VERSION CONDA: adds a version's debs and rpms to its minor's repositories.
# shellcheck source-path=SCRIPTDIR source=common.sh
. "$(dirname "$0")/common.sh"

version=$1
conda=$2
IFS=. read -r _ minor _ <<< "$version"
repository=/cache/mirror/kubernetes/core:/stable:/v1.$minor

# needs NAME deb|rpm: what upstream's package depends on in this minor.
needs() {
    rows /lab/packages/kubernetes.txt | while read -r name until deb rpm; do
        if [ "$name" = "$1" ] && { [ "$until" = - ] || [ "$minor" -le "${until#1.}" ]; }; then
            if [ "$2" = deb ]; then echo "$deb"; else echo "$rpm"; fi
        fi
    done | paste -s -d ,
}

# package NAME VERSION: makes a deb and an rpm of the folder NAME, each with its own overlay.
package() {
    local format requires
    for format in deb rpm; do
        cp -al "$1" "$1-$format"
        overlay "/lab/packages/both/$1" "$1-$format"
        overlay "/lab/packages/$format/$1" "$1-$format"
    done
    requires=$(needs "$1" rpm)
    make_deb "$1-deb" "$1" "$2-1.1" "$(needs "$1" deb)" "$repository/deb"
    make_rpm "$1-rpm" "$1" "$2" 150500.1.1 "$repository/rpm" "${requires:+Requires: $requires}"
}

load_key
install -d kubelet/etc/kubernetes/manifests
for name in kubelet kubeadm kubectl; do
    install -D -t "$name/usr/bin" "$conda/bin/$name"
    package "$name" "$version"
done

install -D -t kubernetes-cni/opt/cni/bin "$conda"/lib/cni/{bridge,host-local,loopback,portmap}
package kubernetes-cni "$(basename "$conda"/conda-meta/cni-plugins-*.json | cut -d - -f 3)"

install -D /lab/packages/crictl.sh cri-tools/usr/bin/crictl
package cri-tools "1.$minor.0"

index_flat_debs "$repository/deb"
index_rpms "$repository/rpm"
