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
    new_mode=$mode new_owner=$owner new_group=$group
    if [ -s "$receipt" ] && is_intact; then
        look_at "$path"
        set_attributes "$path"
        return 0
    fi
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
    # What the archive is about to replace is kept, unless an earlier unpacking brought it.
    (cd "$work/tree" && find . ! -type d) | while IFS= read -r member; do
        [ ! -f "$path/$member" ] || grep -rqF "$(digest_of "$path/$member")" "$record/downloads" || remember "$path/${member#./}"
    done
    tar -cf - -C "$work/tree" . | tar -xf - -C "$path" --no-overwrite-dir --keep-directory-symlink
    own "$path"
    mv "$work/receipt" "$receipt"
}

# With `creates`, later steps are free to change what was unpacked.
is_intact() {
    if [ -n "$creates" ]; then [ -e "$creates" ]; else (cd "$path" && sha256sum --check --status "$receipt") 2>/dev/null; fi
}
