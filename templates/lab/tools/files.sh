# shellcheck shell=bash
# Filling the folder that becomes a package or an image.

# overlay FOLDER ROOT: copies FOLDER's files into ROOT. Their own modes mean nothing.
overlay() {
    [ -d "$1" ] || return 0
    (cd "$1" && find . -type f) | while read -r file; do
        install -D -m 644 "$1/$file" "$2/$file"
    done
}

# libraries PROGRAM...: the path of every shared library that they load. Scripts have none.
libraries() {
    { ldd "$@" 2> /dev/null || true; } | sed -n 's|.* => \(/[^ ]*\) .*|\1|p' | sort -u
}

# publish FILE DESTINATION: a running mirror serves the old file or the new one, never half of one.
publish() {
    mkdir -p "$(dirname "$2")"
    mv -f "$1" "$2"
}
