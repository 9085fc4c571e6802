# shellcheck shell=bash
# What the scripts that run on the machine share. They download; all else happens in containers.
set -euo pipefail
umask 022

: "${TAG:?must be the tag for the images}"
CACHE=$(realpath -e "${CACHE:?must be a folder}")
LAB=$(realpath "$(dirname "${BASH_SOURCE[0]}")/..")
MIRROR_IMAGE=kubewright-lab-mirror:$TAG

# shellcheck source-path=SCRIPTDIR source=../tools/text.sh
. "$LAB/tools/text.sh"

# start_work NAME: enters $WORK, an empty folder that goes away when the script ends.
start_work() {
    WORK=$CACHE/work/$1
    rm -rf "$WORK"
    mkdir -p "$WORK" "$CACHE/mirror"
    cd "$WORK"
    trap 'rm -rf "$WORK"' EXIT
}

# in_tools SCRIPT [ARGUMENT...]: runs tools/SCRIPT in $WORK, offline, as the owner of the cache.
in_tools() {
    docker run --rm --init --network none --user "$(id -u):$(id -g)" --env HOME=/tmp --tmpfs /tmp \
        --volume "$LAB:/lab:ro" --volume "$CACHE:/cache" --workdir "/cache${WORK#"$CACHE"}" \
        "$MIRROR_IMAGE" bash "/lab/tools/$1" "${@:2}"
}

# mmdebstrap ignores the machine's apt settings. Its rule for the age of an index is passed on,
# because a machine that is served by a snapshot of Debian has its own.
bootstrap() {
    local check_age=true
    eval "$(apt-config shell check_age Acquire::Check-Valid-Until/b)"
    mmdebstrap --architectures=amd64 --aptopt="Acquire::Check-Valid-Until \"$check_age\"" "$@"
}

# import_debian IMAGE PACKAGES: makes an image of Debian 12 with those packages.
import_debian() {
    bootstrap --variant=apt --include="$2" --dpkgopt=force-unsafe-io \
        --dpkgopt='path-exclude=/usr/share/'{doc,info,locale,man}'/*' bookworm debian.tar
    docker import --change 'ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin' debian.tar "$1"
    rm debian.tar
}

# download_debs SUITE PACKAGES: puts those packages, and all that they need, in the folder SUITE.
download_debs() {
    mkdir "$1"
    bootstrap --variant=extract --include="$2" \
        --extract-hook="sync-out /var/cache/apt/archives $1" "$1" /dev/null
}
