# What every batch of steps starts with. Takes: acting (true, or false for a plan).
#
# A step runs with its output in a file, and sends its frames on descriptor 3. It looks first,
# and calls `change` before each thing that it does.

set +e
set -f
exec 3>&1
# A plan keeps the restarts that it would owe to itself.
planned=$kw_dir/planned

# send LABEL TEXT
send() {
    printf '%s' "$2" >&3
    frame "$1" >&3
}

fail() {
    printf '%s\n' "$*" >&2
    exit 1
}

# owe DEBT: notes a restart or reload on disk, so that it is not lost if the run dies.
owe() {
    if $acting; then
        : >"$record/pending/$1" || exit
    else
        : >"$planned.$1"
    fi
}

owed() {
    [ -e "$record/pending/$1" ] || { ! $acting && [ -e "$planned.$1" ]; }
}

paid() {
    rm -f "$planned.$1"
    ! $acting || rm -f "$record/pending/$1"
}

# change DESCRIPTION: announces a change, and succeeds only if it is to be made now.
change() {
    send change "$1"
    ! $acting || open_record || exit
    for debt in $debts; do owe "$debt"; done
    $acting
}

# run_step NUMBER: runs the function `step`. A plan goes on after a failure, which may only mean
# that an earlier change has yet to be made.
run_step() {
    frame step "$1"
    (
        set -e
        step
    ) >"$kw_dir/output" 2>&1
    status=$?
    [ ! -s "$kw_dir/output" ] || tail -c 16384 "$kw_dir/output"
    frame 'done' "$status"
    [ "$status" = 0 ] || ! $acting || exit 0
}

# read_file PATH: puts the whole of PATH, final line breaks included, in $text.
read_file() {
    text=$(cat "$1" && echo .)
    text=${text%.}
}

# write_file PATH TEXT [MODE [OWNER [GROUP]]]: makes PATH hold TEXT. What is not given stays as it is.
write_file() {
    target=$1 new_mode=${3:-} new_owner=${4:-} new_group=${5:-}
    # Writing through a link keeps the link.
    [ ! -L "$target" ] || target=$(readlink -m "$target")
    if [ ! -e "$target" ]; then
        $secret || send new "$2"
        change "create $1" || return 0
    else
        [ -f "$target" ] || fail "$1 exists, and is not a regular file"
        look_at "$target"
        if [ "$old_size" = ${#2} ] && read_file "$target" && [ "$text" = "$2" ]; then
            set_attributes "$target"
            return 0
        fi
        # What only its owner may read is not for a terminal or a log.
        if ! $secret && [ $((0$old_mode & 4)) = 4 ] && [ "$old_size" -lt 262144 ]; then
            read_file "$target"
            send old "$text"
            send new "$2"
        fi
        change "update $1" || return 0
    fi
    stage "$target"
    printf '%s' "$2" >"$staged"
    put_in_place "$target"
}

look_at() {
    read -r old_mode old_size old_owner old_uid old_group old_gid <<END
$(stat -c '%a %s %U %u %G %g' "$1")
END
}

# set_attributes PATH: after look_at, gives PATH the new_mode, new_owner and new_group that are set.
set_attributes() {
    case $new_owner in '' | "$old_owner" | "$old_uid") ;; *) ! change "give $1 to $new_owner" || chown "$new_owner" "$1" ;; esac
    case $new_group in '' | "$old_group" | "$old_gid") ;; *) ! change "give $1 to the group $new_group" || chgrp "$new_group" "$1" ;; esac
    if [ -n "$new_mode" ] && [ $((0$new_mode)) != $((0$old_mode)) ] && change "set the mode of $1 to $new_mode"; then
        chmod "0$new_mode" "$1"
    fi
}

# stage PATH: makes $staged, an empty private file beside PATH, so that a rename can replace PATH.
stage() {
    [ -d "${1%/*}/" ] || mkdir -p "${1%/*}"
    staged=$(mktemp "${1%/*}/.kubewright.XXXXXX")
    trap 'rm -f "$staged"' EXIT
}

put_in_place() {
    if [ -e "$1" ]; then
        chown --reference="$1" "$staged"
        chmod --reference="$1" "$staged"
    elif [ -z "$new_mode" ]; then
        chmod 644 "$staged"
    fi
    [ -z "$new_owner$new_group" ] || chown "$new_owner${new_group:+:$new_group}" "$staged"
    [ -z "$new_mode" ] || chmod "$new_mode" "$staged"
    [ -z "${validate:-}" ] || FILE=$staged sh -c "$validate" 3>&- || fail "the new $1 did not pass validation"
    remember "$1"
    case $1 in */systemd/system/*) owe daemon-reload ;; esac
    # A file that is a mount point, as /etc/hosts is in a container, can only be rewritten.
    if [ -e "$1" ] && mountpoint -q "$1"; then
        cat "$staged" >"$1"
    else
        mv -f "$staged" "$1"
        [ ! -e /sys/fs/selinux/enforce ] || restorecon "$1"
    fi
}

reload_units() {
    $acting && owed daemon-reload || return 0
    systemctl daemon-reload
    paid daemon-reload
}

# settle DEBT...: ends a role by paying what its steps owe. A unit that is not running needs nothing.
settle() {
    reload_units
    for debt; do
        owed "$debt" || continue
        verb=${debt%%.*} unit=${debt#*.}
        if systemctl -q is-active "$unit"; then
            [ "$verb" != restart ] || send disruptive ''
            ! change "$verb $unit" || systemctl "$verb" "$unit" || explain_unit "$unit"
        fi
        paid "$debt"
    done
}

explain_unit() {
    journalctl --no-pager -q -o cat -n 10 -u "$1"
    exit 1
}

# as_written SHELL [ARGUMENT...]: runs a role's own shell, with its environment and input.
as_written() (
    code=$1
    shift
    set -- timeout -k 10 "$timeout" sh -ec "$code" kubewright "$@"
    input=$stdin
    environment
    printf '%s' "$input" | "$@" 3>&- && return
    status=$?
    [ "$status" != 124 ] || echo "stopped at its time limit" >&2
    return "$status"
)
