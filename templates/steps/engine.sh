# What every batch of steps starts with. Takes: acting (true, or false for a plan), family, nonce.
#
# A step runs with its output in a file, and sends its frames on descriptor 3. It looks first, and
# calls `change` before each thing that it does. It has a variable for each of its fields, and:
#   given   the names of those that the role set, between spaces
#   secret  whether any of them was made from a secret
#   debts   the restarts and reloads that a change makes necessary

set +e
set -f
exec 3>&1
nl='
'
# A plan keeps the restarts that it would owe to itself.
planned=$kw_run/planned.$nonce

# send LABEL TEXT
send() {
    printf '%s\n%s %s\n' "$2" "$kw_mark" "$1" >&3
}

# fail REASON: the reason is shown even if the step's output is secret.
fail() {
    send why "$*"
    exit 1
}

# ask REQUEST: ends the batch, for something that only kubewright's own side can do.
ask() {
    send ask "$1"
    exit 75
}

is_given() {
    case $given in *" $1 "*) ;; *) return 1 ;; esac
}

# owe DEBT: notes a restart or reload on disk, so that it is not lost if the run dies.
owe() {
    if $acting; then
        : >"$record/pending/$1"
    else
        : >"$planned.$1"
    fi
}

owed() {
    [ -e "$record/pending/$1" ] || [ -e "$planned.$1" ]
}

paid() {
    [ ! -e "$planned.$1" ] || rm "$planned.$1"
    ! $acting || [ ! -e "$record/pending/$1" ] || rm "$record/pending/$1"
}

# change DESCRIPTION: announces a change, and succeeds only if it is to be made now.
change() {
    send change "$1"
    ! $acting || open_record || exit
    for debt in $debts; do
        owed "$debt" || new_debts="$new_debts $debt"
        owe "$debt"
    done
    $acting
}

# run_step NUMBER: runs the function `step`. A plan goes on after a failure, which may only mean
# that an earlier change has yet to be made.
run_step() {
    # Nobody is listening: a reconnection sends the rest again, and the next run need not wait for it.
    [ "$1" = 0 ] || [ ! -e "$kw_dir/gone" ] || exit 0
    number=$1 new_debts=
    frame step "$1"
    (
        set -e
        step
    ) >"$kw_dir/output" 2>&1
    status=$?
    [ ! -s "$kw_dir/output" ] || $secret || tail -c 16384 "$kw_dir/output"
    frame 'done' "$status"
    if [ "$status" = 75 ] || { [ "$status" != 0 ] && $acting; }; then exit 0; fi
}

reload_units() {
    $acting && owed daemon-reload || return 0
    systemctl daemon-reload
    paid daemon-reload
}

# settle DEBT...: pays those that are owed. A unit that is not running needs nothing.
settle() {
    reload_units
    for owing; do
        owed "$owing" || continue
        verb=${owing%%.*} unit=${owing#*.}
        # A unit that failed at its last restart is still owed one.
        if systemctl -q is-active "$unit" || systemctl -q is-failed "$unit" || [ -s "$record/pending/$owing" ]; then
            systemctl -q is-active "$unit" || verb=restart
            [ "$verb" != restart ] || send disruptive ''
            if change "$verb $unit"; then
                echo begun >"$record/pending/$owing"
                systemctl "$verb" "$unit" || explain_unit "$unit"
            fi
        elif systemctl show -p LoadState "$unit" | grep -q not-found; then
            if $acting; then send warning "there is no unit $unit to $verb"; else send unsure "$verb $unit"; fi
        fi
        paid "$owing"
    done
}

explain_unit() {
    journalctl --no-pager -q -o cat -n 10 -u "$1"
    exit 1
}

# as_written COMMAND...: runs a role's own command, with its user, folder, environment and input.
as_written() (
    [ -z "${user:-}" ] || set -- "$(command -v runuser)" -u "$user" -- "$@"
    set -- "$stdin" /usr/bin/timeout -k 10 "$timeout" "$@"
    [ -z "${directory:-}" ] || cd "$directory" || exit
    environment
    feed "$@" 3>&-
)

# feed INPUT COMMAND...
feed() {
    if [ -z "$1" ]; then
        shift
        exec "$@"
    fi
    printf '%s' "$1" | (shift && exec "$@")
}

# judge STATUS: ends the step, unless a role's own command succeeded.
judge() {
    [ "$1" != 124 ] || fail "it was stopped after $timeout s"
    [ "$1" = 0 ] || exit "$1"
}
