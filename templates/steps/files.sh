# What the steps that write files share. Every process that they start counts, so they start few.

# read_file PATH: puts the whole of PATH, final line breaks included, in $text.
read_file() {
    text=$(cat "$1" && echo .)
    text=${text%.}
}

look_at() {
    # shellcheck disable=SC2046 # six words
    set -- $(stat -L -c '%a %s %U %u %G %g' "$1")
    old_mode=$1 old_size=$2 old_owner=$3 old_uid=$4 old_group=$5 old_gid=$6
}

digest_of() {
    sum=$(sha256sum <"$1")
    echo "${sum%% *}"
}

# aim PATH [MODE [OWNER [GROUP]]]: sets $target, and the attributes that it is to have. What is
# not given stays as it is. Writing through a link keeps the link.
aim() {
    target=$1 new_mode=${2:-} new_owner=${3:-} new_group=${4:-}
    [ -n "$new_mode" ] || ! $secret || new_mode=0600
    [ ! -L "$target" ] || target=$(readlink -m "$target")
    [ ! -e "$target" ] || [ -f "$target" ] || fail "$1 exists, and is not a regular file"
}

# write_file PATH TEXT [MODE [OWNER [GROUP]]]: makes PATH hold TEXT.
write_file() {
    aim "$1" "${3:-}" "${4:-}" "${5:-}"
    if [ ! -e "$target" ]; then
        $acting || $secret || send new "$2"
        change "create $1" || return 0
        if [ ${#2} -le 4096 ] && is_for_everyone && [ -z "$new_owner$new_group${validate:-}" ]; then
            create_in_one_write "$2"
            return
        fi
    else
        look_at "$target"
        if [ "$old_size" = ${#2} ] && read_file "$target" && [ "$text" = "$2" ]; then
            set_attributes "$target"
            return 0
        fi
        if ! $acting && ! $secret && [ "$old_size" -lt 262144 ] && ! may_hold_a_secret; then
            read_file "$target"
            send old "$text"
            send new "$2"
        fi
        describe_attributes
        change "update $1$attributes" || return 0
    fi
    stage
    printf '%s' "$2" >"$staged"
    put_in_place
}

# There is no old content to protect, and one write leaves no half of the new, so this needs no rename.
create_in_one_write() {
    make_parent
    record_writing
    set -C
    exec 4>"$target"
    set +C
    printf '%s' "$1" >&4 || { rm -f "$target" && exit 1; }
    exec 4>&-
    relabel "$target"
}

is_for_everyone() {
    [ $((0${new_mode:-644})) = $((0644)) ]
}

make_parent() {
    [ -d "${target%/*}/" ] || mkdir -p "${target%/*}"
}

record_writing() {
    remember "$target"
    ! $secret || printf '%s\n' "$target" >>"$record/secret-paths"
    case $target in */systemd/system/*) owe daemon-reload ;; esac
}

# What only its owner may read, or what we once wrote a secret to, is not for a terminal or a log.
may_hold_a_secret() {
    [ $((0$old_mode & 4)) = 0 ] || grep -qsxF -- "$target" "$record/secret-paths"
}

# After look_at, sets $attributes to what else an update changes.
describe_attributes() {
    attributes=
    case $new_owner in '' | "$old_owner" | "$old_uid") ;; *) attributes=", giving it to $new_owner" ;; esac
    case $new_group in '' | "$old_group" | "$old_gid") ;; *) attributes="$attributes, with the group $new_group" ;; esac
    [ $((0${new_mode:-$old_mode})) = $((0$old_mode)) ] || attributes="$attributes, with the mode $new_mode"
}

# edit_file TEXT: for a step that has read $path into $text, and worked out what it should hold.
edit_file() {
    if [ "$1" != "$text" ]; then
        # A shell drops NULs, so writing such a file back would damage it.
        [ ! -e "$path" ] || [ "$(wc -c <"$path")" = ${#text} ] || fail "$path is not a text file"
    elif [ ! -e "$path" ] || { [ -z "$mode$owner$group" ] && ! $secret; }; then
        return 0
    fi
    # A file that is already closed to strangers stays open to its own group.
    if $secret && [ -z "$mode" ] && [ -e "$path" ] && look_at "$path" && [ $((0$old_mode & 4)) = 0 ]; then mode=$old_mode; fi
    write_file "$path" "$1" "$mode" "$owner" "$group"
}

# read_to_edit: reads $path into $text, and into $lines with a line break at its end.
read_to_edit() {
    text=
    if [ -e "$path" ]; then
        [ -f "$path" ] || fail "$path exists, and is not a regular file"
        read_file "$path"
    elif [ "$state" = present ] && ! $create; then
        fail "$path does not exist; \`create: true\` makes it"
    fi
    case $text in '' | *"$nl") lines=$text ;; *) lines=$text$nl ;; esac
}

# set_attributes PATH: after look_at, gives PATH the new_mode, new_owner and new_group that are set.
set_attributes() {
    case $new_owner in '' | "$old_owner" | "$old_uid") ;; *) ! change "give $1 to $new_owner" || own "$1" ;; esac
    case $new_group in '' | "$old_group" | "$old_gid") ;; *) ! change "give $1 to the group $new_group" || own "$1" ;; esac
    if [ -n "$new_mode" ] && [ $((0$new_mode)) != $((0$old_mode)) ] && change "set the mode of $1 to $new_mode"; then
        chmod "00$new_mode" "$1"
    fi
}

# The mode comes last, because a change of owner clears the set-id bits.
own() {
    [ -z "$new_owner$new_group" ] || chown "$new_owner${new_group:+:$new_group}" "$1"
    [ -z "$new_mode" ] || chmod "00$new_mode" "$1"
}

# stage: names $staged, a new file beside $target, so that a rename can replace $target. Unless
# it is to be everyone's to read, it is private until it has its owner and mode.
stage() {
    make_parent
    if [ ! -e "$target" ] && is_for_everyone; then
        staged=${target%/*}/.kubewright.$nonce.$number new_mode=
        set -C
        : >"$staged"
        set +C
    else
        staged=$(mktemp "${target%/*}/.kubewright.XXXXXX")
    fi
    trap 'rm -f "$staged"' EXIT
}

put_in_place() {
    if [ -e "$target" ]; then
        chown --reference="$target" "$staged"
        [ -n "$new_mode" ] || chmod --reference="$target" "$staged"
    fi
    own "$staged"
    if [ -n "${validate:-}" ] && ! FILE=$staged timeout 300 sh -ec "$validate" 3>&-; then
        for debt in $new_debts; do paid "$debt"; done
        fail "the new $target did not pass validation"
    fi
    record_writing
    # A file that is a mount point, as /etc/hosts is in a container, can only be rewritten.
    if [ -e "$target" ] && mountpoint -q "$target"; then
        cat "$staged" >"$target"
        rm "$staged"
    else
        mv -f "$staged" "$target"
        relabel "$target"
    fi
    trap - EXIT
}

# A file that was renamed keeps the SELinux label of its first name.
relabel() {
    [ ! -e /sys/fs/selinux/enforce ] || ! command -v restorecon >/dev/null || restorecon -R "$1"
}

# remove_file PATH: a file that we did not make is kept among the originals.
remove_file() {
    [ -e "$1" ] || [ -L "$1" ] || return 0
    [ -L "$1" ] || [ ! -d "$1" ] || fail "$1 is a directory"
    change "remove $1" || return 0
    [ -L "$1" ] || remember "$1"
    case $1 in */systemd/system/*) owe daemon-reload ;; esac
    rm -f "$1"
}

# await_upload DIGEST: sets $uploaded to the role's file with that digest, once it has been sent.
await_upload() {
    open_record
    uploaded=$record/upload.$1
    [ -e "$uploaded" ] || ask upload
    [ "$(digest_of "$uploaded")" = "$1" ] || { rm "$uploaded" && fail "the role's file changed while it was being sent"; }
}

# fetch_checked FILE: sets $fetched to its digest. A checksum is a digest, or the URL of a list of them.
fetch_checked() {
    expected=$checksum
    case $checksum:$url in
        :http:*) fail "a download without TLS needs a \`checksum\`" ;;
        http*)
            download "$checksum" "$kw_dir/sums" 120
            expected=$(FILE=${url##*/} awk 'NF == 1 || $2 == ENVIRON["FILE"] || $2 == "*" ENVIRON["FILE"] {print tolower($1); exit}' "$kw_dir/sums")
            [ -n "$expected" ] || fail "$checksum has no digest for ${url##*/}"
            ;;
    esac
    download "$url" "$1" "$timeout"
    fetched=$(digest_of "$1")
    [ "${expected:-$fetched}" = "$fetched" ] || fail "the download's SHA-256 is $fetched, and should be $expected"
}
