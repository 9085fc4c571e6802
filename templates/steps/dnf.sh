list_installed() {
    installed=
    for package; do
        # Asking what provides a name lets curl-minimal stand for curl.
        if version=$(rpm -q --whatprovides --queryformat '%{VERSION}-%{RELEASE}\n' "${package%%=*}"); then
            installed="$installed
${package%%=*} ${version%%
*}"
        fi
    done
}

# Runs dnf5, dnf or yum, whichever the host has. Each waits for another package job by itself.
# Our repositories are read afresh, and someone else's broken one is passed over.
run_dnf() {
    timeout 1500 "$(command -v dnf || command -v yum)" -y --setopt=install_weak_deps=False ${SSL_CERT_FILE:+"--setopt=sslcacert=$SSL_CERT_FILE"} \
        '--setopt=*.skip_if_unavailable=True' '--setopt=kubewright-*.skip_if_unavailable=False' \
        '--setopt=kubewright-*.metadata_expire=0' "$@" 3>&-
}

install_packages() {
    lift=
    for package; do
        case $package in
            *=*.*.*) package=${package%%=*}-${package#*=} ;;
            *=*) package="${package%%=*}-${package#*=}.*" ;;
        esac
        set -- "$@" "$package"
        shift
    done
    # Exclusions are how this family holds packages; a step that holds some may also install them.
    if [ -n "$hold" ]; then
        lift=--disableexcludes=all
        ! command -v dnf5 >/dev/null || lift='--setopt=disable_excludes=*'
    fi
    status=0
    run_dnf ${lift:+"$lift"} install "$@" >"$kw_dir/dnf" 2>&1 || status=$?
    cat "$kw_dir/dnf"
    ! passed_over=$(grep '^Ignoring repositories' "$kw_dir/dnf") || send warning "$passed_over"
    [ "$status" = 0 ] || return "$status"
    # A package may bring a newer OpenSSL, beside which an older sshd takes no more logins.
    if grep -q openssl-libs "$kw_dir/dnf" && sshd -t 2>&1 | grep 'OpenSSL version mismatch'; then run_dnf upgrade 'openssh*'; fi
    # yum reports success when it has found only some of them.
    # shellcheck disable=SC2086
    list_installed $missing
    for package in $missing; do is_installed "$package" || fail "the sources do not offer $package"; done
}

# rpm refuses to remove what others need, where dnf would take those away too.
remove_packages() {
    rpm --erase "$@" 3>&-
}

# With no names, for every package. What is excluded stays as it is.
find_updates() {
    listing=$(run_dnf -q '--setopt=*.metadata_expire=0' check-update "$@") || [ $? = 100 ]
    updates=$(echo "$listing" | awk '/^Obsoleting/ {exit} /^[^ ]+\.[a-z0-9_]+( |$)/ {sub(/\.[^.]*$/, "", $1); print $1}')
}

update_packages() {
    run_dnf upgrade "$@"
}

# The `exclude` of their repository holds them.
hold_packages() {
    :
}
