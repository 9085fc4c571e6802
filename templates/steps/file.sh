step_file() {
    if [ -z "$mode" ] && $secret; then mode=0600; fi
    write_file "$path" "$content" "$mode" "$owner" "$group"
}
