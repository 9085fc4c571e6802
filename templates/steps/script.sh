step_script() {
    needed=$(as_written "$file" check)
    [ -n "$needed" ] || return 0
    while IFS= read -r line; do
        change "$line" || true
    done <<END
$needed
END
    ! $acting || as_written "$file" apply
}
