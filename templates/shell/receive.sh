# Stores the rest of its input as a private file. Takes: path, size.
# One compound command, so that the shell has read all of it before any data comes.
{
    umask 077
    printf '\n%s ready\n' "$kw_mark"
    head -c "$size" >"$path.part" && [ "$(wc -c <"$path.part")" = "$size" ] && mv -f "$path.part" "$path"
    status=$?
    rm -f "$path.part"
    printf '\n%s exit %s\n' "$kw_mark" "$status"
    exit
}
