list_installed() {
    for package; do
        set -- "$@" "${package%%=*}"
        shift
    done
    installed=$(dpkg-query -W -f '${Package} ${Version} ${Status}\n' "$@" 2>/dev/null | sed -n 's/ ok installed$//p')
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

# Signing keys expire and are extended, so each update of the index starts with fresh ones.
fetch_keys() {
    set +f
    set -- /etc/apt/sources.list.d/kubewright-*.list
    set -f
    for list; do
        [ -e "$list" ] || continue
        read -r _ _ key_url <"$list"
        key_file=${list##*/}
        key_file=/etc/apt/keyrings/${key_file%.list}.asc
        rm -f "$kw_dir/key"
        timeout 120 /usr/lib/apt/apt-helper -qq -o APT::Sandbox::User=root download-file "$key_url" "$kw_dir/key" ||
            fail "cannot download the signing key $key_url"
        grep -q 'BEGIN PGP PUBLIC KEY' "$kw_dir/key" || fail "$key_url is not an ASCII-armoured signing key"
        remember "$key_file"
        install -D -m 644 "$kw_dir/key" "$key_file"
    done
}

# Someone else's broken source matters only if a package of ours is then missing.
update_index() {
    fetch_keys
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
    apt_get install --no-install-recommends --no-remove --allow-downgrades --allow-change-held-packages "$@"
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
