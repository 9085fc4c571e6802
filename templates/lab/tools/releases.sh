# shellcheck shell=bash
# Publishing files as projects release them on GitHub.

# release REPOSITORY VERSION FILE [DIGESTS]: DIGESTS is the name of the list that holds its digest.
release() {
    local folder=/cache/mirror/github.com/$1/releases/download/v$2 digests=${4:-$3.sha256}
    sha256sum "$3" > "$digests"
    publish "$3" "$folder/$3"
    publish "$digests" "$folder/$digests"
}

# pack ARCHIVE FOLDER MEMBER...
pack() {
    tar --create --owner=0 --group=0 -C "$2" "${@:3}" | gzip --fast > "$1"
}
