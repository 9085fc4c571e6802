#!/bin/bash
# stand-in.sh ubuntu|centos: builds a Debian image that passes for that distribution.
# shellcheck source-path=SCRIPTDIR source=common.sh
. "$(dirname "$0")/common.sh"

os=${1:-}
[[ $os =~ ^(ubuntu|centos)$ ]] || fail "there is no stand-in for '$os': choose ubuntu or centos"
start_work "stand-in-$os"
debian=kubewright-lab-debian-$os:$TAG
container=kubewright-lab-build-$os-$TAG

milestone "Installing the packages of the $os stand-in"
import_debian "$debian" "$(rows "$LAB"/stand-in/{,"$os"/}packages.txt | xargs)"

milestone "Setting up the $os stand-in"
cp "$CACHE/key/public.asc" .
[ "$os" != centos ] || in_tools release-rpm.sh
# Not a chroot or a Dockerfile: enabling ufw takes NET_ADMIN, in a network of its own.
docker rm --force "$container" 2> /dev/null || true
docker run --name "$container" --network none --cap-add NET_ADMIN \
    --volume "$LAB:/mnt:ro" --volume "$WORK:/media:ro" "$debian" bash "/mnt/stand-in/$os/setup.sh"
docker commit --change 'CMD ["bash"]' "$container" "kubewright-lab-base-$os:$TAG"
docker rm "$container"
docker rmi "$debian"
