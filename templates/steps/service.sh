step_service() {
    reload_units
    # Mirroring a unit in the old init scripts reloads systemd twice, and changes nothing at boot.
    export SYSTEMCTL_SKIP_SYSV=1
    status=$(systemctl show -p ActiveState -p UnitFileState "$name")
    case $enabled:$status in
        true:*UnitFileState=enabled* | true:*UnitFileState=static* | true:*UnitFileState=generated*) ;;
        true:*) ! change "start $name at boot" || systemctl -q --no-reload enable "$name" ;;
        false:*UnitFileState=enabled*) ! change "no longer start $name at boot" || systemctl -q --no-reload disable "$name" ;;
    esac
    case $state:$status in
        started:*ActiveState=active* | started:*ActiveState=reloading* | stopped:*ActiveState=inactive* | stopped:*ActiveState=failed*) ;;
        started:*)
            ! change "start $name" || systemctl start "$name" || explain_unit "$name"
            paid "restart.$name"
            paid "reload.$name"
            ;;
        stopped:*) ! change "stop $name" || systemctl stop "$name" ;;
    esac
}
