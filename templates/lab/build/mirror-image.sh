#!/bin/bash
# Builds the image that serves the mirror and holds every build tool, and makes the signing key.
# shellcheck source-path=SCRIPTDIR source=common.sh
. "$(dirname "$0")/common.sh"

start_work mirror-image
debian=kubewright-lab-debian-mirror:$TAG

milestone "Installing the mirror's server and build tools"
import_debian "$debian" "$(rows "$LAB/mirror/packages.txt" | xargs)"
DOCKER_BUILDKIT=0 docker build --force-rm --network none --build-arg "BASE=$debian" --tag "$MIRROR_IMAGE" "$LAB/mirror"
docker rmi "$debian"

milestone "Making the signing key"
in_tools key.sh
