# Runs the user's command, and sends the end of what it printed. Takes: command, seconds, largest.

go_outwards
# Only the end is ever stored: /run is small, and containerd and systemd need it too.
echo 0 >"$kw_dir/status"
{ timeout -k 10 "$seconds" sh -c "$command" 2>&1 || echo $? >"$kw_dir/status"; } | tail -c $((largest + 1)) >"$kw_dir/output"
read -r status <"$kw_dir/status"
[ "$(wc -c <"$kw_dir/output")" -le "$largest" ] || frame cut
tail -c "$largest" "$kw_dir/output"
rm "$kw_dir/output"
exit "$status"
