#!/bin/bash
# Publishes greeter in repositories that no host lists, for trying steps that add one.
# shellcheck source-path=SCRIPTDIR source=common.sh
. "$(dirname "$0")/common.sh"

repository=/cache/mirror/extra

load_key
rm -rf "$repository"
for version in 1.0.0 2.0.0; do
    root=greeter-$version
    overlay /lab/packages/both/greeter "$root"
    sed -i "s/@VERSION@/$version/" "$root/usr/bin/greeter"
    chmod 755 "$root/usr/bin/greeter"
    cp -a "$root" "$root-rpm" # rpmbuild removes its folder
    make_rpm "$root-rpm" greeter "$version" 1 "$repository/rpm"
    make_deb "$root" greeter "$version-1" '' "$repository/deb"
done

index_flat_debs "$repository/deb"
index_rpms "$repository/rpm"
