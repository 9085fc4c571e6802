step_command() {
    [ ! -e "${creates:-/nonexistent}" ] || return 0
    if is_given unless && as_written /bin/sh -ec "$unless"; then return 0; fi
    change "run $title" || return 0
    if is_given run; then set -- /bin/sh -ec "$run"; fi
    while [ "$retries" -gt 0 ]; do
        ! as_written "$@" || return 0
        retries=$((retries - 1))
        sleep "$delay"
    done
    as_written "$@" || judge $?
}
