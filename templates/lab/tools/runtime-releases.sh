#!/bin/bash
# runtime-releases.sh BOOKWORM TRIXIE: publishes runc from the first folder of debs, and containerd and etcd from the second.
# shellcheck source-path=SCRIPTDIR source=common.sh
. "$(dirname "$0")/common.sh"

unpack_deb "$1" runc released
cp released/usr/sbin/runc runc.amd64
release opencontainers/runc "$(upstream_version "$1" runc)" runc.amd64 runc.sha256sum

version=$(upstream_version "$2" containerd)
archive=containerd-static-$version-linux-amd64.tar.gz
unpack_deb "$2" containerd released
pack "$archive" released/usr bin/{containerd,containerd-shim-runc-v2,ctr}
release containerd/containerd "$version" "$archive" "$archive.sha256sum"

version=$(upstream_version "$2" etcd-server)
name=etcd-v$version-linux-amd64
unpack_deb "$2" etcd-server released
unpack_deb "$2" etcd-client released
install -D -t "$name" released/usr/bin/etcd*
pack "$name.tar.gz" . "$name"
release etcd-io/etcd "$version" "$name.tar.gz" SHA256SUMS
