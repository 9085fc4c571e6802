# Each package is NAME or NAME=VERSION, where VERSION is the first one or more numbers of a version.
# The functions for the host's family are in apt.sh or dnf.sh.
# shellcheck disable=SC2086 # lists of plain words

step_package() {
    case $family in
        debian) wanted="$name $debian" ;;
        redhat) wanted="$name $redhat" ;;
        *) fail "this host has neither apt nor dnf" ;;
    esac
    list_installed $wanted $hold
    present='' missing=''
    for package in $wanted; do
        if is_installed "$package"; then present="$present ${package%%=*}"; else missing="$missing $package"; fi
    done
    if [ "$state" = absent ]; then
        [ -z "$present" ] || ! change "remove$present" || remove_packages $present
        return 0
    fi
    if [ -n "$missing" ] && change "install$missing"; then
        install_packages $missing
        list_installed $wanted $hold
    fi
    if $everything; then
        bring_up_to_date
    elif [ "$state" = latest ] && [ -n "$present" ]; then
        bring_up_to_date $present
    fi
    hold_packages $hold
}

# Finding out takes a new index, which a plan does not fetch.
bring_up_to_date() {
    if ! $acting; then
        send unsure "update ${*:-every package}, if the sources have newer ones"
        return 0
    fi
    find_updates "$@"
    [ -z "$updates" ] || ! change "update $(printf '%s ' $updates | sed 's/ $//')" || update_packages "$@"
}

# has_version VERSION PREFIX
has_version() {
    case ${1#*:} in "$2" | "$2"[!0-9]*) ;; *) return 1 ;; esac
}

# Looks in $installed, which has a line "NAME VERSION [hold]" for each package.
is_installed() {
    while read -r found version _; do
        [ "$found" = "${1%%=*}" ] || continue
        if [ "$found" = "$1" ] || has_version "$version" "${1#*=}"; then return 0; fi
    done <<END
$installed
END
    return 1
}
