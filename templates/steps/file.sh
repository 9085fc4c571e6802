step_file() {
    if [ "$state" = absent ]; then
        remove_file "$path"
    elif [ -n "$digest" ]; then
        copy_upload
    elif is_given content || [ ! -e "$path" ]; then
        write_file "$path" "$content" "$mode" "$owner" "$group"
    else
        aim "$path" "$mode" "$owner" "$group"
        look_at "$target"
        set_attributes "$target"
    fi
}

# A large or binary file is sent only if the host's differs.
copy_upload() {
    aim "$path" "$mode" "$owner" "$group"
    verb=create attributes=
    if [ -e "$target" ]; then
        verb=update
        look_at "$target"
        if [ "$(digest_of "$target")" = "$digest" ]; then
            set_attributes "$target"
            return 0
        fi
        describe_attributes
    fi
    ! $acting || await_upload "$digest"
    change "$verb $path$attributes" || return 0
    stage
    trap 'rm -f "$staged" "$uploaded"' EXIT
    cat "$uploaded" >"$staged"
    rm "$uploaded"
    put_in_place
}
