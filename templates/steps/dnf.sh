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
run_dnf() {
    timeout 1500 "$(command -v dnf || command -v yum)" -y --setopt=install_weak_deps=False "$@" 3>&-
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
    # Ours are read afresh, and someone else's broken repository is passed over.
    run_dnf ${lift:+"$lift"} '--setopt=*.skip_if_unavailable=True' '--setopt=kubewright-*.skip_if_unavailable=False' \
        '--setopt=kubewright-*.metadata_expire=0' --setopt=skip_missing_names_on_install=False install "$@"
}

# The `exclude` of their repository holds them.
hold_packages() {
    :
}
