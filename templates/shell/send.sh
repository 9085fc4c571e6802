# Says how large a file is, and prints it. Takes: path.
size=$(wc -c <"$path") || exit
printf '\n%s size %s\n' "$kw_mark" "$size"
exec head -c "$size" "$path"
