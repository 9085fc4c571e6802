list_installed() {
    for package; do
        set -- "$@" "${package%%=*}"
        shift
    done
    installed=
    [ $# = 0 ] || installed=$(dpkg-query -W -f '${Package} ${Version} ${Status}\n' "$@" 2>/dev/null | sed -n 's/ ok installed$//p')
}

# apt_get ARGUMENT...: waits for up to ten minutes for another package job, such as automatic updates.
apt_get() {
    waited=0
    until DEBIAN_FRONTEND=noninteractive NEEDRESTART_MODE=l timeout 1500 apt-get -q -y \
        -o Dpkg::Use-Pty=0 -o Dpkg::Options::=--force-confdef -o Dpkg::Options::=--force-confold \
        "$@" >"$kw_dir/apt" 2>&1 3>&-; do
        if ! holder=$(grep -m1 'Could not get lock' "$kw_dir/apt") || [ "$waited" -ge 600 ]; then
            cat "$kw_dir/apt"
            return 1
        fi
        [ "$waited" != 0 ] || send waiting "${holder#E: }"
        waited=$((waited + 2))
        sleep 2
    done
    cat "$kw_dir/apt"
}

# fetch_key URL FILE
fetch_key() {
    download "$1" "$kw_dir/key" 120 || fail "cannot download the signing key $1"
    grep -q 'BEGIN PGP PUBLIC KEY' "$kw_dir/key" || fail "$1 is not an ASCII-armoured signing key"
    remember "$2"
    install -D -m 644 "$kw_dir/key" "$2"
}

# Signing keys expire and are extended, so each update of the index starts with fresh ones. One
# that cannot be had keeps its old copy.
refresh_keys() {
    set +f
    set -- /etc/apt/sources.list.d/kubewright-*.list
    set -f
    for list; do
        [ -e "$list" ] || continue
        read -r _ _ key_url <"$list"
        list=${list##*/}
        (fetch_key "$key_url" "/etc/apt/keyrings/${list%.list}.asc") 3>/dev/null || true
    done
}

# Someone else's broken source matters only if a package of ours is then missing.
update_index() {
    refresh_keys
    apt_get update || true
    complaints=$(grep '^[EW]: ' "$kw_dir/apt") || return 0
    send warning "$complaints"
}

# Prints NAME=VERSION with the newest whole version on offer that starts with the wanted one.
exact_package() {
    offered=$(apt-cache madison "${1%%=*}" | awk '{print $3}')
    for version in $offered; do
        if has_version "$version" "${1#*=}"; then
            echo "${1%%=*}=$version"
            return
        fi
    done
    [ -n "$offered" ] || [ -z "$complaints" ] || fail "apt has no ${1%%=*}: $(echo "$complaints" | head -n 1 | cut -c 4-)"
    # shellcheck disable=SC2086,SC2116 # one line, from many
    fail "the sources do not offer ${1%%=*} ${1#*=}; they have: $(echo ${offered:-nothing})"
}

install_packages() {
    update_index
    for package; do
        case $package in *=*) package=$(exact_package "$package") ;; esac
        set -- "$@" "$package"
        shift
    done
    # A run that died in dpkg leaves it refusing all work until this is done.
    if [ -n "$(ls /var/lib/dpkg/updates)" ]; then
        DEBIAN_FRONTEND=noninteractive dpkg --force-confdef --force-confold --configure -a 3>&- || true
    fi
    apt_get install --no-install-recommends --no-remove --allow-downgrades ${hold:+--allow-change-held-packages} "$@"
}

# dpkg refuses to remove what others need, where apt would take those away too.
remove_packages() {
    DEBIAN_FRONTEND=noninteractive dpkg --remove "$@" 3>&-
}

# With no names, for every package. What is held stays as it is.
find_updates() {
    update_index >/dev/null
    if [ $# = 0 ]; then set -- upgrade --with-new-pkgs; else set -- install --only-upgrade "$@"; fi
    updates=$(apt-get -q --simulate --no-install-recommends "$@" | awk '$1 == "Inst" {print $2}')
}

update_packages() {
    if [ $# = 0 ]; then set -- upgrade --with-new-pkgs; else set -- install --only-upgrade "$@"; fi
    apt_get --no-install-recommends --no-remove "$@"
}

hold_packages() {
    loose=
    for package; do
        case "
$installed
" in
            *"
$package "*) echo "$installed" | grep -q "^$package [^ ]* hold\$" || loose="$loose $package" ;;
            *) $acting || case "$missing " in *" $package"[\ =]*) loose="$loose $package" ;; esac ;;
        esac
    done
    [ -n "$loose" ] && change "hold$loose" || return 0
    # shellcheck disable=SC2086
    printf '%s hold\n' $loose | dpkg --set-selections
}
