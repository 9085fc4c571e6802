step_command() {
    [ ! -e "${creates:-/nonexistent}" ] || return 0
    if is_given unless && as_written /bin/sh -ec "$unless" >/dev/null 2>&1; then return 0; fi
    change "run $title" || return 0
    if is_given run; then set -- /bin/sh -ec "$run"; fi
    while [ "$retries" -gt 0 ]; do
        ! keeping_the_end "$@" || return 0
        retries=$((retries - 1))
        sleep "$delay"
    done
    keeping_the_end "$@" || judge $?
}

# Only the start and the end of what a command prints are stored, since /run is small. A daemon that
# it starts may keep the pipe open for ever, so the start is passed on at once, and the reader gets
# only a moment to finish.
keeping_the_end() {
    [ -p "$kw_dir/pipe" ] || mkfifo "$kw_dir/pipe"
    {
        dd bs=512 count=1500 2>/dev/null
        [ ! -s "$kw_dir/output" ] || exec tail -c 16384
    } <"$kw_dir/pipe" 3>&- &
    reader=$! outcome=0
    as_written "$@" >"$kw_dir/pipe" 2>&1 || outcome=$?
    for pause in fork fork fork 0.002 0.01 0.1 1; do
        # Waiting for a fork gives the reader a turn, at a fifth of the cost of starting `sleep`.
        if [ "$pause" = fork ]; then (:); else sleep "$pause"; fi
        read -r _ _ reader_state _ <"/proc/$reader/stat" && [ "$reader_state" != Z ] || return "$outcome"
    done 2>/dev/null
    # That pipe is the daemon's now.
    rm "$kw_dir/pipe"
    return "$outcome"
}
