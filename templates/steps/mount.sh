step_mount() {
    point=$path
    # For edit_file.
    path=/etc/fstab mode='' owner='' group='' create=true
    read_to_edit
    POINT=$(for_fstab "$point")
    export POINT
    old=$(printf '%s' "$lines" | awk '$1 !~ /^#/ && ($2 == ENVIRON["POINT"] || $2 == ENVIRON["POINT"] "/") {print $1, $3, $4}' | tail -n 1)
    entry=
    if [ "$state" = absent ]; then
        ! mountpoint -q "$point" || ! change "unmount $point" || umount "$point"
        [ -n "$old" ] || return 0
    else
        bring_up
        [ "$old" != "$(for_fstab "$source") $type $options" ] || return 0
        entry="$(for_fstab "$source") $POINT $type $options 0 0"
    fi
    # Only now that it has mounted: an entry that does not work can stop a boot.
    edited=$(printf '%s' "$lines" | ENTRY=$entry awk '
        function put() {if (!done++ && ENVIRON["ENTRY"] != "") print ENVIRON["ENTRY"]}
        $1 !~ /^#/ && ($2 == ENVIRON["POINT"] || $2 == ENVIRON["POINT"] "/") {put(); next}
        {print}
        END {put()}' && echo .)
    edit_file "${edited%.}"
    ! $acting || owe daemon-reload
}

for_fstab() {
    printf '%s' "$1" | sed 's/\\/\\134/g; s/ /\\040/g; s/	/\\011/g; s/^#/\\043/'
}

bring_up() {
    if ! mountpoint -q "$point"; then
        change "mount $source on $point" || return 0
    elif [ "${old% *}" = "$(for_fstab "$source") $type" ]; then
        [ "${old##* }" = "$options" ] || ! change "remount $point with $options" || mount -o "remount,$options" "$point"
        return 0
    elif findmnt --source "$source" --mountpoint "$point" >/dev/null || [ "$(stat -Lc %d:%i -- "$source" 2>&1)" = "$(stat -Lc %d:%i "$point")" ]; then
        return 0
    else
        fail "something else is mounted on $point; unmount it first"
    fi
    mkdir -p "$point"
    timeout 120 mount -t "$type" -o "$options" --source "$source" --target "$point" 3>&-
}
