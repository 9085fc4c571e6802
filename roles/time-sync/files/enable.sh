# A service that is enabled will do. One that is masked was ruled out on purpose.
candidate=
fallback=chronyd # for a plan: the packages role has yet to install it
for unit in chrony chronyd systemd-timesyncd ntpsec ntp ntpd; do
    [ -e "/lib/systemd/system/$unit.service" ] || continue
    fallback=
    case $(systemctl is-enabled "$unit" 2>/dev/null) in
        enabled*) exit 0 ;;
        disabled) candidate=${candidate:-$unit} ;;
    esac
done
candidate=${candidate:-$fallback}

if [ "$1" = check ]; then
    [ -z "$candidate" ] || echo "keep the clock in step with $candidate"
else
    systemctl -q enable --now "$candidate"
fi
