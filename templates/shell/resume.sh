# Takes the lock back after a reconnection, once the interrupted request has ended, and repeats
# its answer. Takes: holder, old_shell, number, patience.

ours() {
    [ "$(cat "$kw_run/holder" 2>/dev/null)" = "$holder" ]
}

if ours && [ -d "$kw_run/$old_shell" ] && [ "$old_shell" != $$ ]; then
    kill "$old_shell" 2>/dev/null || true
fi
if ! ours || ! flock -w "$patience" 9 || ! ours; then
    frame lost
    return 0
fi
echo $$ >"$kw_run/holder-shell"
if [ -e "$kw_run/answer.$number" ]; then
    base64 "$kw_run/answer.$number"
    frame answer
fi
