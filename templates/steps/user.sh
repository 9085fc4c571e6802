step_user() {
    if ! account=$(getent passwd "$name"); then
        [ "$state" = present ] && change "create the user $name" || return 0
        create_user
        # The rest is part of that one change.
        change() { :; }
        account=$(getent passwd "$name")
    elif [ "$state" = absent ]; then
        ! change "remove the user $name, keeping its files" || userdel "$name"
        return 0
    fi
    IFS=: read -r _ _ old_uid _ _ old_home old_shell <<END
$account
END
    [ "${uid:-$old_uid}" = "$old_uid" ] || fail "$name has the id $old_uid, and changing it would orphan its files"
    [ "${home:-$old_home}" = "$old_home" ] || fail "$name has the home $old_home, which is not moved"
    [ "${shell:-$old_shell}" = "$old_shell" ] || ! change "give $name the shell $shell" || usermod -s "$shell" "$name"
    for group in $groups; do
        case " $(id -nG "$name") " in *" $group "*) continue ;; esac
        change "add $name to the group $group" || continue
        getent group "$group" >/dev/null || groupadd "$group"
        usermod -aG "$group" "$name"
    done
    if [ -n "$password_hash" ] && [ "$(getent shadow "$name" | cut -d : -f 2)" != "$password_hash" ]; then
        # shellcheck disable=SC2016 # a dollar sign
        case $password_hash in *:*) fail "\`password_hash\` is not a hash" ;; '$'* | '!'* | '*') ;; *) fail "\`password_hash\` is not a hash" ;; esac
        ! change "set the password of $name" || printf '%s:%s\n' "$name" "$password_hash" | chpasswd -e
    fi
    ! is_given keys || authorize
}

create_user() {
    set -- --create-home --shell "${shell:-/bin/bash}"
    ! $system || set -- --system --shell "${shell:-/usr/sbin/nologin}" ${home:+--create-home}
    # A group of the same name, made earlier, would otherwise be in the way.
    if getent group "$name" >/dev/null; then set -- "$@" --gid "$name"; else set -- "$@" --user-group; fi
    useradd "$@" ${uid:+--uid "$uid"} ${home:+--home-dir "$home"} "$name"
}

# The file is read and written as the user, who could otherwise point it at one of root's.
authorize() {
    # shellcheck disable=SC2016 # for the user's shell to expand
    present=$(runuser -u "$name" -- sh -c '[ ! -e "$0" ] || cat "$0"' "$old_home/.ssh/authorized_keys")
    wanted=${present:+$present$nl}
    ! $only_these_keys || wanted=
    while IFS= read -r key; do
        case $nl$wanted in *"$nl$key$nl"*) ;; *) wanted=$wanted${key:+$key$nl} ;; esac
    done <<END
$keys
END
    [ "$wanted" != "${present:+$present$nl}" ] || return 0
    dropped=$(printf '%s\n' "$present" | grep -vxF -e "$wanted" | awk '{printf "%s%s", (NR > 1 ? ", " : ""), substr($NF, 1, 40)}')
    change "set the SSH keys of $name${dropped:+, removing $dropped}" || return 0
    [ -z "$dropped" ] || remember "$old_home/.ssh/authorized_keys"
    # shellcheck disable=SC2016
    printf '%s' "$wanted" | runuser -u "$name" -- sh -ec \
        'umask 077; mkdir -p "$0"; cat >"$0/.kubewright"; mv -f "$0/.kubewright" "$0/authorized_keys"' "$old_home/.ssh"
    relabel "$old_home/.ssh"
}
