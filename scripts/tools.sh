#!/bin/bash
# Installs what the demo and the tests need on Debian or Ubuntu, and only what is missing.
set -euo pipefail

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

for given in cargo docker micromamba; do
    command -v "$given" > /dev/null || { echo "Install $given first." >&2 && exit 1; }
done

packages=()
for pair in cc:build-essential mmdebstrap:mmdebstrap newuidmap:uidmap shellcheck:shellcheck ssh:openssh-client script:bsdutils; do
    command -v "${pair%:*}" > /dev/null || packages+=("${pair#*:}")
done
[ -e /usr/share/keyrings/debian-archive-keyring.gpg ] || packages+=(debian-archive-keyring)
if [ ${#packages[@]} -gt 0 ]; then
    echo "Installing ${packages[*]}"
    # A broken source of someone else's must not stop us; a missing package will.
    as_root apt-get -qq update || true
    as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends "${packages[@]}" > /dev/null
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
