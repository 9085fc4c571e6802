# Each package is NAME or NAME=VERSION, where VERSION is the first one or more numbers of a version.
# The functions for the host's family are in apt.sh or dnf.sh.

step_package() {
    case $family in debian) wanted="$name $debian" ;; *) wanted="$name $redhat" ;; esac
    # shellcheck disable=SC2086 # lists of plain words
    list_installed $wanted $hold
    missing=
    for package in $wanted; do
        is_installed "$package" || missing="$missing $package"
    done
    # shellcheck disable=SC2086
    if [ -n "$missing" ] && change "install$missing"; then
        install_packages $missing
        list_installed $wanted $hold
    fi
    # shellcheck disable=SC2086
    hold_packages $hold
}

# has_version VERSION PREFIX
has_version() {
    case ${1#*:} in "$2" | "$2"[!0-9]*) ;; *) return 1 ;; esac
}

# Looks in $installed, which has a line "NAME VERSION [held]" for each package.
is_installed() {
    while read -r found version _; do
        [ "$found" = "${1%%=*}" ] || continue
        if [ "$found" = "$1" ] || has_version "$version" "${1#*=}"; then return 0; fi
    done <<END
$installed
END
    return 1
}
