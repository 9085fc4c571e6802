# Stores the rest of its input as a private file. Takes: path, size, and kept, the bytes that an earlier try left.
# One compound command, so that the shell has read all of it before any data comes.
{
    umask 077
    [ "$kept" != 0 ] || rm -f "$path.part"
    printf '\n%s ready\n' "$kw_mark"
    # What a dropped link leaves is kept. What a full disk leaves is not.
    { cat >>"$path.part" || ! rm -f "$path.part"; } && [ "$(wc -c <"$path.part")" = $((kept + size)) ] && mv -f "$path.part" "$path"
    printf '\n%s exit %s\n' "$kw_mark" $?
    exit
}
