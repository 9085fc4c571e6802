# Takes the host's lock, or says who has it. Takes: holder, patience.

# The second of patience is for the node's own timer, which takes the lock for an instant.
if ! flock -w 1 9; then
    other=$kw_run/$(cat "$kw_run/holder-shell" 2>/dev/null || echo none)
    cat "$kw_run/holder"
    if [ -d "$other" ] && [ ! -e "$other/gone" ]; then
        frame held
        return 0
    fi
    # That run has gone, and only its last command is left.
    frame waiting
    flock -w "$patience" 9 || { cat "$kw_run/holder" && frame held && return 0; }
fi
rm -f "$kw_run"/answer.*
printf '%s' "$holder" >"$kw_run/holder"
echo $$ >"$kw_run/holder-shell"
