# shellcheck shell=bash
# Messages and lists, for the machine and the build containers alike.

milestone() {
    echo "# $*"
}

fail() {
    echo "$*" >&2
    exit 1
}

# rows FILE...: the lines of those lists, without comments and blank lines.
rows() {
    sed -e 's/#.*//' -e '/^ *$/d' "$@"
}
