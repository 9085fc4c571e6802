# Runs the user's command, and sends the end of what it printed. Takes: command, seconds, largest.

status=0
timeout -k 10 "$seconds" sh -c "$command" >"$kw_dir/output" 2>&1 || status=$?
[ "$(wc -c <"$kw_dir/output")" -le "$largest" ] || frame cut
tail -c "$largest" "$kw_dir/output"
rm "$kw_dir/output"
exit "$status"
