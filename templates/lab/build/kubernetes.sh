#!/bin/bash
# kubernetes.sh VERSION: adds that version's binaries, packages and images to the mirror.
# shellcheck source-path=SCRIPTDIR source=common.sh
. "$(dirname "$0")/common.sh"

version=${1:-}
[[ $version =~ ^1\.[0-9]+\.[0-9]+$ ]] || fail "'$version' is not a Kubernetes version such as 1.34.3"
start_work "kubernetes-$version"

milestone "Downloading Kubernetes $version"
if ! micromamba create --yes --prefix "$WORK/conda" --override-channels --channel conda-forge \
    "kubernetes-server==$version" "kubernetes-client==$version" coredns cni-plugins==1.3.0 > conda.log 2>&1; then
    [[ $(< conda.log) != *kubernetes-*"does not exist"* ]] ||
        fail "conda-forge has no Kubernetes $version: 'micromamba search -c conda-forge kubernetes-server' lists its versions"
    cat conda.log >&2
    fail "could not download Kubernetes $version from conda-forge"
fi
# conda-forge's etcd is too old for Kubernetes.
download_debs trixie etcd-server,etcd-client

milestone "Making the packages of Kubernetes $version"
in_tools kubernetes-releases.sh "$version" conda
# Upstream has none before 1.24.
[[ $version == 1.23.* ]] || in_tools kubernetes-repositories.sh "$version" conda
milestone "Making the images of Kubernetes $version"
in_tools kubernetes-images.sh "$version" conda trixie
