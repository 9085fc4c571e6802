#!/bin/bash
# docker-repository.sh BOOKWORM DEBS...: publishes a containerd.io rpm for each folder DEBS, in Docker's layout.
# shellcheck source-path=SCRIPTDIR source=common.sh
. "$(dirname "$0")/common.sh"

bookworm=$1
top=/cache/mirror/docker/linux/centos
repository=$top/9/x86_64/stable

load_key
rm -rf "$top"
# Newer builds of runc need a newer C library than the stand-in's; this one serves every containerd.
unpack_deb "$bookworm" runc runc
for debs in "${@:2}"; do
    version=$(upstream_version "$debs" containerd)
    root=containerd.io-$version
    unpack_deb "$debs" containerd "containerd-$version"
    install -D -t "$root/usr/bin" "containerd-$version"/usr/bin/{containerd,containerd-shim-runc-v2,ctr} runc/usr/sbin/runc
    "$root/usr/bin/containerd" --version || fail "Debian's containerd $version does not run on the CentOS stand-in"
    overlay /lab/packages/rpm/containerd.io "$root"
    make_rpm "$root" containerd.io "$version" 3.1.el9 "$repository" {Provides,Conflicts}': containerd, runc'
done
index_rpms "$repository"
cp /cache/key/public.asc "$top/gpg"
