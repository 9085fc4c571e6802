# Takes the host's lock, or says who has it. Takes: holder.

# The second of patience is for the node's own timer, which takes the lock for an instant.
if flock -w 1 9; then
    rm -f "$kw_run"/answer.*
    printf '%s' "$holder" >"$kw_run/holder"
else
    cat "$kw_run/holder"
    frame held
fi
