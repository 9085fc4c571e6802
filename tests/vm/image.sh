#!/bin/bash
# image.sh CACHE: builds the virtual machine's files unless CACHE has them, and prints their folder.
set -euo pipefail
umask 022
PATH=$PATH:/usr/sbin:/sbin

here=$(realpath "$(dirname "$0")")
mkdir -p "${1:?must be a folder}"
cache=$(realpath "$1")
digest=$(cd "$here" && find . -type f -exec sha256sum {} + | LC_ALL=C sort | sha256sum)
image=$cache/${digest:0:12}

build() {
    local check_age=true
    ssh-keygen -q -t ed25519 -N '' -C '' -f key

    # mmdebstrap ignores the machine's apt settings, and a snapshot of Debian needs this one.
    eval "$(apt-config shell check_age Acquire::Check-Valid-Until/b)"
    # INITRD: the kernel's package would make one for this machine's disks.
    # shellcheck disable=SC2016 # mmdebstrap sets the hooks' $1
    INITRD=No mmdebstrap --architectures=amd64 --variant=apt \
        --include="$(grep -v '^#' "$here/packages.txt" | xargs)" \
        --aptopt="Acquire::Check-Valid-Until \"$check_age\"" --dpkgopt=force-unsafe-io \
        --dpkgopt='path-exclude=/usr/share/'{doc,info,locale,man}'/*' \
        --customize-hook='upload key.pub /tmp/key.pub' \
        --customize-hook='upload setup.sh /tmp/setup.sh' \
        --customize-hook='chroot "$1" bash /tmp/setup.sh' \
        --customize-hook='download /boot/kernel kernel' \
        --customize-hook='download /boot/initrd initrd' \
        --customize-hook='download /etc/ssh/ssh_host_ed25519_key.pub host.pub' \
        bookworm root.tar

    # fakeroot keeps the files' owners for a user who is not root.
    mkdir root
    fakeroot sh -ec 'tar -xf root.tar -C root --numeric-owner --exclude "./dev/*"
        mke2fs -q -t ext4 -b 4096 -E lazy_itable_init=0 -d root disk 2G'
    rm -rf root root.tar setup.sh
}

# Tests start side by side, and one build serves them all.
exec 9> "$cache/lock"
flock 9
if [ ! -d "$image" ]; then
    rm -rf "$cache/work"
    mkdir "$cache/work"
    cd "$cache/work"
    cp "$here/setup.sh" .
    build >&2
    mv "$cache/work" "$image"
fi
echo "$image"
