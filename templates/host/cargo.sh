# Files on their way to this host.

open_record
mkdir -p "$record/cargo"

# bytes_kept PATH SIZE: prints how much of a file an earlier try left, or "whole". PATH ends in its digest.
bytes_kept() {
    if [ -f "$1" ] && [ "$(sha256sum <"$1")" = "${1##*/}  -" ]; then
        echo whole
        return
    fi
    rm -f "$1"
    kept=0
    if [ -f "$1.part" ]; then
        # The receiver of a link that has dropped may still be there. From now on it writes to nowhere.
        cp "$1.part" "$1.copy" && mv "$1.copy" "$1.part"
        kept=$(wc -c <"$1.part")
    fi
    echo $((kept < $2 ? kept : 0))
}
