#!/bin/bash
# Adds each stand-in's own repository to the mirror, Docker's repository for CentOS, plain releases, helm and an extra repository.
# shellcheck source-path=SCRIPTDIR source=common.sh
. "$(dirname "$0")/common.sh"

helm=3.19.0
start_work distributions

milestone "Downloading the distributions' packages"
download_debs bookworm "$({
    rows "$LAB/packages/ubuntu.txt"
    rows "$LAB/packages/centos.txt" | while read -r _ debian _; do echo "$debian"; done
    echo runc
} | sort -u | xargs)"

milestone "Downloading etcd, and newer versions of containerd"
download_debs trixie containerd,etcd-server,etcd-client
download_debs sid containerd

milestone "Downloading helm $helm"
micromamba create --quiet --yes --prefix "$WORK/conda" --override-channels --channel conda-forge \
    "kubernetes-helm==$helm" >&2 || fail "could not download helm $helm from conda-forge"

milestone "Making the Ubuntu stand-in's repository"
in_tools ubuntu-repository.sh bookworm
milestone "Making the CentOS stand-in's repository"
in_tools centos-repository.sh bookworm
milestone "Making the containerd.io repository"
in_tools docker-repository.sh bookworm trixie sid
milestone "Making the releases of containerd, runc and etcd"
in_tools runtime-releases.sh bookworm trixie
milestone "Making helm's archive"
in_tools helm-archive.sh "$helm" conda
milestone "Making the extra repository"
in_tools extra-repository.sh
