# Installing from a part of the distribution's repository, which we bring. Only the host's own keys are trusted.
# Takes: family, distribution, suites. After apt.sh or dnf.sh, and package.sh.

repository=$record/repository
send() { :; }

print_missing() {
    list_installed "$@"
    for name; do is_installed "$name" || echo "$name"; done
}

# lay PATH FILE
lay() {
    mkdir -p "$(dirname "$repository/$1")"
    ln -f "$2" "$repository/$1"
}

open_repository() {
    if [ "$family" = debian ]; then
        mkdir -p "$repository/lists/partial" "$repository/none"
        for keys in "/usr/share/keyrings/$distribution-archive-keyring".*; do :; done
        for suite in $suites; do
            echo "deb [arch=$(dpkg --print-architecture) signed-by=$keys target=Packages by-hash=no check-valid-until=no] file:$repository $suite main"
        done >"$repository/sources.list"
        from_bundle update >&2
    else
        printf '%s\n' '[bundle]' name=packages "baseurl=file://$repository" gpgcheck=1 >"$repository/bundle.repo"
        # The distribution's own, in case rpm has yet to import them. Not those for testing.
        find /etc/pki/rpm-gpg -printf 'file://%p\n' | grep -E 'KEY-(centosofficial.*|rockyofficial|Rocky-[0-9]+|AlmaLinux(-[0-9]+)?)$' |
            sed '1s/^/gpgkey=/; s/^file/ &/' >>"$repository/bundle.repo"
    fi
}

from_bundle() {
    if [ "$family" = debian ]; then
        apt_get -o "Dir::Etc::SourceList=$repository/sources.list" -o "Dir::Etc::SourceParts=$repository/none" \
            -o "Dir::State::Lists=$repository/lists" -o Dir::Cache::pkgcache= -o Dir::Cache::srcpkgcache= \
            -o APT::Sandbox::User=root -o APT::Install-Recommends=false -o APT::Get::Remove=false "$@"
    else
        run_dnf "--setopt=reposdir=$repository" "--setopt=cachedir=$repository/cache" --setopt=bundle.skip_if_unavailable=False "$@" 2>&1
    fi
}

# Prints the packages that installing these would take.
solve() {
    if [ "$family" = debian ]; then
        from_bundle --simulate install "$@" | tee "$kw_dir/said" | awk '$1 == "Inst" {print $2}'
    else
        # A long name breaks its row of the table over two lines.
        from_bundle --assumeno install "$@" | tee "$kw_dir/said" | tr -s ' ' '\n' | awk '$0 == "bundle" {print word[NR - 3]} {word[NR] = $0}'
    fi | grep . || { cat "$kw_dir/said" >&2 && exit 1; }
}

print_needed() {
    needed=$(solve "$@")
    # Beside a newer OpenSSL, an older sshd takes no more logins.
    if echo "$needed" | grep -qx openssl-libs; then
        # shellcheck disable=SC2046 # names
        set -- "$@" --best $(rpm -qa --queryformat '%{NAME} ' openssh openssh-server openssh-clients)
        needed=$(solve "$@")
    fi
    echo "$*" >"$repository/wanted"
    echo "$needed"
}

install_wanted() {
    # shellcheck disable=SC2046 # names
    from_bundle install $(cat "$repository/wanted") >&2
}
