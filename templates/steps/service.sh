step_service() {
    reload_units
    # Mirroring a unit in the old init scripts reloads systemd twice, and changes nothing at boot.
    export SYSTEMCTL_SKIP_SYSV=1
    at_boot=
    [ -z "$enabled" ] || at_boot=$(systemctl is-enabled "$name" 2>/dev/null) || true
    if [ "$at_boot" = alias ]; then
        name=$(systemctl show -p Id --value "$name")
        at_boot=$(systemctl is-enabled "$name") || true
    fi
    case $enabled:$at_boot in
        true:enabled | true:static | true:generated | true:indirect) ;;
        true:*) ! change "start $name at boot" || systemctl -q --no-reload enable "$name" ;;
        false:enabled) ! change "no longer start $name at boot" || systemctl -q --no-reload disable "$name" ;;
    esac
    [ -z "$state" ] || case $state:$(systemctl is-active "$name") in
        started:active | started:reloading | stopped:inactive | stopped:failed | stopped:unknown) ;;
        started:*)
            ! change "start $name" || systemctl start "$name" || explain_unit "$name"
            paid "restart.${name%.service}"
            paid "reload.${name%.service}"
            ;;
        stopped:*) ! change "stop $name" || systemctl stop "$name" ;;
    esac
}
