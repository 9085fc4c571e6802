step_capture() {
    trap 'rm -f "$kw_dir/value"' EXIT
    if is_given run; then set -- /bin/sh -ec "$run"; fi
    as_written "$@" >"$kw_dir/value" || judge $?
    [ "$(wc -c <"$kw_dir/value")" -le 1048576 ] || fail "it printed more than 1 MiB"
    cat "$kw_dir/value" >&3
    frame value >&3
}
