step_fetch() {
    [ -f "$path" ] || fail "there is no file $path"
    ask "fetch $(digest_of "$path")"
}
