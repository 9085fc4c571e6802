# Prints what is at a URL, as this host sees it. Exits with 22 if the server has no such file. Takes: url.

if command -v curl >/dev/null; then
    curl -q -fsSL --connect-timeout 8 --max-time 40 "$url"
elif timeout 40 /usr/lib/apt/apt-helper -qq -o APT::Sandbox::User=root download-file "$url" "$kw_dir/fetched" 2>"$kw_dir/why"; then
    cat "$kw_dir/fetched"
    rm "$kw_dir/fetched"
else
    cat "$kw_dir/why" >&2
    ! grep -qE ' 40[34] ' "$kw_dir/why" || exit 22
    exit 1
fi
