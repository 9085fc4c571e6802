#!/bin/bash
# Installs what the demo and the tests need on Debian or Ubuntu, and only what is missing.
set -euo pipefail

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

# A broken source of someone else's must not stop us; a missing package will.
apt_update() {
    as_root apt-get -qq update || true
}

apt_install() {
    as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends "$@" > /dev/null
}

# For a machine where apt would remove something to make room, such as a backported qemu-utils.
unpack_qemu() {
    local home=/usr/local/lib/kubewright-qemu deb
    echo "It clashes with an installed package, so it goes in $home"
    as_root mkdir -p "$home/debs/partial"
    apt_install --download-only -o "Dir::Cache::archives=$home/debs" qemu-system-x86
    for deb in "$home"/debs/*.deb; do
        as_root dpkg-deb --extract "$deb" "$home"
    done
    as_root rm -r "$home/debs"
    as_root tee /usr/local/bin/qemu-system-x86_64 > /dev/null << END
#!/bin/sh
export LD_LIBRARY_PATH=$home/usr/lib/x86_64-linux-gnu:$home/lib/x86_64-linux-gnu
export QEMU_MODULE_DIR=$home/usr/lib/x86_64-linux-gnu/qemu
exec $home/usr/bin/qemu-system-x86_64 -L $home/usr/share/qemu -L $home/usr/share/seabios -L $home/usr/lib/ipxe/qemu "\$@"
END
    as_root chmod 755 /usr/local/bin/qemu-system-x86_64
}

for given in cargo docker micromamba; do
    command -v "$given" > /dev/null || { echo "Install $given first." >&2 && exit 1; }
done

packages=()
for pair in cc:build-essential mmdebstrap:mmdebstrap newuidmap:uidmap shellcheck:shellcheck ssh:openssh-client \
    script:bsdutils fakeroot:fakeroot mke2fs:e2fsprogs setpriv:util-linux /usr/bin/time:time; do
    PATH=$PATH:/usr/sbin:/sbin command -v "${pair%:*}" > /dev/null || packages+=("${pair#*:}")
done
[ -e /usr/share/keyrings/debian-archive-keyring.gpg ] || packages+=(debian-archive-keyring)
if [ ${#packages[@]} -gt 0 ]; then
    echo "Installing ${packages[*]}"
    apt_update
    apt_install "${packages[@]}"
fi

if ! command -v qemu-system-x86_64 > /dev/null; then
    echo "Installing qemu-system-x86"
    apt_update
    if apt-get --simulate --no-remove --no-install-recommends install qemu-system-x86 &> /dev/null; then
        apt_install qemu-system-x86
    else
        unpack_qemu
    fi
fi

for pair in cargo-fmt:rustfmt cargo-clippy:clippy; do
    "${pair%:*}" --version &> /dev/null || rustup component add "${pair#*:}"
done

if ! command -v kubectl > /dev/null; then
    echo "Installing kubectl in /usr/local/bin"
    scratch=$(mktemp -d)
    trap 'rm -rf "$scratch"' EXIT
    micromamba create --quiet --yes --prefix "$scratch/env" --override-channels --channel conda-forge kubernetes-client=1.34
    as_root install "$scratch/env/bin/kubectl" /usr/local/bin/kubectl
fi
