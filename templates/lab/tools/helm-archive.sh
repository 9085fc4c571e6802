#!/bin/bash
# helm-archive.sh VERSION CONDA: publishes helm and its digest, in upstream's layout.
# shellcheck source-path=SCRIPTDIR source=common.sh
. "$(dirname "$0")/common.sh"

version=$1
conda=$2
archive=helm-v$version-linux-amd64.tar.gz

install -D -t linux-amd64 "$conda/bin/helm"
linux-amd64/helm version || fail "conda-forge's helm $version does not run on the stand-ins"
tar --create --owner=0 --group=0 linux-amd64 | gzip --fast > "$archive"
sha256sum "$archive" > "$archive.sha256sum"
for file in "$archive"{,.sha256sum}; do
    publish "$file" "/cache/mirror/helm/$file"
done
