# A file on its way to this host. Takes: path, which ends in its digest, and size.

verify() {
    [ "$(sha256sum <"$path")" = "${path##*/}  -" ] && return
    rm -f "$path"
    echo "it arrived damaged" >&2
    return 1
}

# Prints how much of the file an earlier try left, or nothing if it is all here.
bytes_kept() {
    open_record
    mkdir -p "${path%/*}"
    [ ! -f "$path" ] || ! verify || return 0
    kept=0
    if [ -f "$path.part" ]; then
        # The receiver of a link that has dropped may still be there. From now on it writes to nowhere.
        cp "$path.part" "$path.copy" && mv "$path.copy" "$path.part"
        kept=$(wc -c <"$path.part")
    fi
    echo $((kept < size ? kept : 0))
}
