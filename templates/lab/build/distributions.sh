#!/bin/bash
# Adds each stand-in's own repository to the mirror, and Docker's repository for CentOS.
# shellcheck source-path=SCRIPTDIR source=common.sh
. "$(dirname "$0")/common.sh"

start_work distributions

milestone "Downloading the distributions' packages"
download_debs bookworm "$({
    rows "$LAB/packages/ubuntu.txt"
    rows "$LAB/packages/centos.txt" | while read -r _ debian _; do echo "$debian"; done
    echo runc
} | sort -u | xargs)"

milestone "Downloading newer versions of containerd"
download_debs trixie containerd
download_debs sid containerd

milestone "Making the Ubuntu stand-in's repository"
in_tools ubuntu-repository.sh bookworm
milestone "Making the CentOS stand-in's repository"
in_tools centos-repository.sh bookworm
milestone "Making the containerd.io repository"
in_tools docker-repository.sh bookworm trixie sid
