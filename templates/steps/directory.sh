step_directory() {
    new_mode=$mode new_owner=$owner new_group=$group
    if [ "$state" = absent ]; then
        remove_directory
    elif [ -d "$path" ]; then
        [ -n "$mode$owner$group" ] || return 0
        look_at "$path"
        set_attributes "$path"
    elif [ -e "$path" ] || [ -L "$path" ]; then
        fail "$path exists, and is not a directory"
    elif change "create $path/"; then
        # shellcheck disable=SC2174 # the parents are meant to get the default mode
        mkdir -p ${mode:+-m "00$mode"} "$path"
        [ -z "$owner$group" ] || own "$path"
    fi
}

remove_directory() {
    [ -e "$path" ] || [ -L "$path" ] || return 0
    if [ -L "$path" ] || [ ! -d "$path" ]; then fail "$path is not a directory"; fi
    if [ -z "$(ls -A "$path")" ]; then
        ! change "remove $path/" || rmdir "$path"
        return 0
    fi
    $force || fail "$path is not empty; \`force: true\` removes it with all that it holds"
    case $path in /*/*) ;; *) fail "$path is at the top of the file system, and is not removed with its contents" ;; esac
    ! mountpoint -q "$path" || fail "$path is a mount point"
    ! change "remove $path/ and all that it holds" || rm -rf --one-file-system "$path"
}
