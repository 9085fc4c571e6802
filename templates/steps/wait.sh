step_wait() {
    ends=$(($(date +%s) + timeout)) patience=$timeout
    ! is_ready || return 0
    if ! $acting; then
        send unsure "wait for $title"
        return 0
    fi
    send waiting "for $title"
    until is_ready; do
        [ "$(date +%s)" -lt "$ends" ] || fail "it was still waiting after $patience s"
        sleep 0.5
    done
}

is_ready() {
    [ -z "$path" ] || [ -e "$path" ] || return
    # shellcheck disable=SC2016 # for bash to expand
    [ -z "$port" ] || timeout 5 bash -c ': </dev/tcp/"$0"/"$1"' "$host" "$port" 2>/dev/null || return
    ! is_given run || as_written /bin/sh -ec "$run"
}
