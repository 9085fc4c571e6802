# What the daily timer runs, after the functions above. Written by kubewright.

record=/var/lib/kubewright
[ ! -f "$record/journal" ] && [ ! -f "$record/upgrading" ] || exit 0
# The mark outlives a renewal that is cut short before the restart.
if [ -e "$record/renewing" ] || is_due; then
    : >"$record/renewing"
    renew
    restart_after_renewal
    rm "$record/renewing"
fi
