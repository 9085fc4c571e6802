#!/bin/bash
# centos-repository.sh DEBS: repacks the packages of centos.txt as the CentOS stand-in's own repository.
# shellcheck source-path=SCRIPTDIR source=common.sh
. "$(dirname "$0")/common.sh"

debs=$1
repository=/cache/mirror/centos/9-stream/BaseOS/x86_64/os

# Every library that a package might load. The C library is the one that all hosts have.
unpack_libraries() {
    local deb
    for deb in "$debs"/lib*.deb; do
        [[ $deb == */libc6_* ]] || dpkg-deb --extract "$deb" libraries
    done
}

# take_files DEBIAN ROOT: the programs and their data, without Debian's units and settings.
take_files() {
    local folder
    rm -rf unpacked
    unpack_deb "$debs" "$1" unpacked
    rm -rf unpacked/usr/share/{doc,doc-base,lintian,locale,man}
    mkdir -p "$2/usr"
    for folder in unpacked/{bin,sbin,usr/{bin,sbin,libexec,share}}; do
        [ ! -d "$folder" ] || cp -a "$folder" "$2/usr/"
    done
}

# carry_libraries ROOT NAME: private copies, so that packages neither need nor clash with each other.
carry_libraries() {
    local private=/usr/lib64/$2 program library needed
    for program in "$1"/usr/{bin,sbin}/*; do
        [ ! -L "$program" ] || continue
        needed=$(LD_LIBRARY_PATH=$PWD/libraries/usr/lib/x86_64-linux-gnu:$PWD/libraries/lib/x86_64-linux-gnu libraries "$program")
        [ -n "$needed" ] || continue
        for library in $needed; do
            grep -qxF "$library" /var/lib/dpkg/info/libc6:amd64.list || install -D -t "$1$private" "$library"
        done
        patchelf --force-rpath --set-rpath "$private" "$program" # unlike a RUNPATH, libraries inherit it
    done
}

load_key
unpack_libraries
rm -rf "$repository"
rows /lab/packages/centos.txt | while read -r name debian version provides; do
    [ "$version" != - ] || version=$(upstream_version "$debs" "$debian")
    root=$name-$version
    take_files "$debian" "$root"
    carry_libraries "$root" "$name"
    overlay "/lab/packages/rpm/$name" "$root"
    make_rpm "$root" "$name" "$version" 1.el9 "$repository" "${provides:+Provides: $provides}"
done
index_rpms "$repository"
