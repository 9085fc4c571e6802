#!/bin/bash
# ubuntu-repository.sh DEBS: publishes that folder as the Ubuntu stand-in's own repository.
# shellcheck source-path=SCRIPTDIR source=common.sh
. "$(dirname "$0")/common.sh"

debs=$1
repository=/cache/mirror/ubuntu

load_key
rm -rf "$repository"
mkdir -p "$repository/pool/main"
for deb in "$debs"/*.deb; do
    name=${deb##*/}
    # apt saves a version's epoch as "1%3a", which is not part of a name in a pool.
    ln "$deb" "$repository/pool/main/${name/_*%3a/_}"
done
index_debs "$repository" "$repository/dists/noble/main/binary-amd64/Packages"
sign_release "$repository/dists/noble" Origin=Ubuntu Suite=noble Codename=noble Components=main Architectures=amd64
