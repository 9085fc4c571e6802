# Our record on a host. src/host/record.rs describes its files. Takes: record, record_format.

open_record() {
    [ ! -s "$record/format" ] || return 0
    (umask 077 && mkdir -p "$record/originals" "$record/pending" "$record/tickets")
    echo "$record_format" >"$record/format"
}

# note NAME VALUE: writes one entry, so that it is on the disk before what follows.
note() {
    open_record
    printf '%s\n' "$2" >"$record/.$1"
    sync "$record/.$1"
    mv -f "$record/.$1" "$record/$1"
    sync "$record"
}

# remember PATH: before the first change to PATH, keeps the original, or notes that we made it.
remember() {
    open_record
    if [ ! -f "$1" ]; then
        printf '%s\n' "$1" >>"$record/made"
    elif [ ! -e "$record/originals$1" ] && ! grep -qsxF -- "$1" "$record/made"; then
        mkdir -p "$record/originals${1%/*}"
        cp -p "$1" "$record/originals$1.part"
        mv "$record/originals$1.part" "$record/originals$1"
    fi
}
