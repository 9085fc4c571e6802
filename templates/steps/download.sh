# What a download brought is listed, with digests, in a receipt, so that later runs need no network.

step_download() {
    receipt=$record/downloads/$(printf '%s\n' "$url" "$checksum" "$path" "$unpack" "$strip" "$only" | sha256sum | cut -c 1-32)
    if $unpack; then download_archive; else download_file; fi
}

download_file() {
    aim "$path" "$mode" "$owner" "$group"
    if [ -e "$target" ]; then
        have=$(digest_of "$target")
        if [ "$have" = "$checksum" ] || grep -qsx "$have" "$receipt"; then
            look_at "$target"
            set_attributes "$target"
            return 0
        fi
    fi
    change "download $url to $path" || return 0
    mkdir -p "$record/downloads"
    stage
    fetch_checked "$staged"
    put_in_place
    echo "$fetched" >"$receipt"
}

download_archive() {
    if [ -s "$receipt" ] && (cd "$path" && sha256sum --check --status "$receipt") 2>/dev/null; then return 0; fi
    change "unpack $url into $path" || return 0
    mkdir -p "$record/downloads"
    work=$(mktemp -d -p "$record")
    trap 'rm -rf "$work"' EXIT
    fetch_checked "$work/archive"
    # A folder of its own first, so that a bad archive changes nothing.
    mkdir "$work/tree"
    tar -xf "$work/archive" -C "$work/tree" --no-same-owner --strip-components "$strip" ${only:+-- "$only"}
    [ -z "$owner$group" ] || chown -hR "$owner${group:+:$group}" "$work/tree"
    (cd "$work/tree" && find . -type f -exec sha256sum {} +) >"$work/receipt"
    [ -s "$work/receipt" ] || fail "nothing is left of the archive after \`strip\` and \`only\`"
    mkdir -p "$path"
    tar -cf - -C "$work/tree" . | tar -xf - -C "$path" --no-overwrite-dir --keep-directory-symlink
    mv "$work/receipt" "$receipt"
}
