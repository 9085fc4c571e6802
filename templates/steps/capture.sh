step_capture() {
    as_written "$run" >"$kw_dir/value"
    [ "$(wc -c <"$kw_dir/value")" -le 1048576 ] || fail "it printed more than 1 MiB"
    cat "$kw_dir/value" >&3
    frame value >&3
}
