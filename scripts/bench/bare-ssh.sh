#!/bin/bash
# The floor for the forty steps: one ssh a host, all at once, and the least shell that does the work.
set -euo pipefail
logins=()
while read -r _ host; do
    ssh -F ssh_config "$host" sh -s "$host" << 'END' &
for n in 0 1 2 3 4 5 6 7 8 9; do
    folder=/srv/bench/$n
    [ "$(stat -c %a "$folder" 2> /dev/null)" = 755 ] || install -d -m 755 "$folder"
    [ "$(cat "$folder/app.conf" 2> /dev/null)" = "host=$1" ] || echo "host=$1" > "$folder/app.conf"
    grep -qsx "n=$n" "$folder/lines" || echo "n=$n" >> "$folder/lines"
    [ -e "$folder/done" ] || touch "$folder/done"
done
END
    logins+=($!)
done < <(grep '^Host n' ssh_config)
for login in "${logins[@]}"; do wait "$login"; done
