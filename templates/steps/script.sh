step_script() {
    needed=$(as_written /bin/sh -ec "$file" "$role" check) || judge $?
    [ -n "$needed" ] || return 0
    ! $secret || needed="run its script"
    while IFS= read -r line; do
        change "$line" || true
    done <<END
$needed
END
    ! $acting || as_written /bin/sh -ec "$file" "$role" apply || judge $?
}
