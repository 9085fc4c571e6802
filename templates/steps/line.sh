step_line() {
    read_to_edit
    if [ "$state" = absent ]; then
        without_lines
    elif [ -n "$match" ] && matching && [ -n "$matches" ] && ! has_line; then
        # The last line that matches is the one that most programs obey.
        last=${matches##*"$nl"}
        before=$(head -n $((last - 1)) "$path" && echo .) after=$(tail -n +$((last + 1)) "$path" && echo .)
        edit_file "${before%.}$line$nl${after%.}"
    elif has_line; then
        edit_file "$text"
    else
        edit_file "$lines$line$nl"
    fi
}

# Whether the line is there, with no other line that matches after it.
has_line() {
    case $nl$lines in *"$nl$line$nl"*) ;; *) return 1 ;; esac
    [ -n "${matches:-}" ] || return 0
    rest=$(tail -n +"${matches##*"$nl"}" "$path")
    case $nl$rest$nl in *"$nl$line$nl"*) ;; *) return 1 ;; esac
}

# Sets $matches to the numbers of the lines that match.
matching() {
    found=$(printf '%s' "$lines" | grep -anE -e "$match") || [ $? = 1 ] || fail "\`match\` is not a valid regular expression"
    matches=$(printf '%s' "$found" | cut -d : -f 1)
}

without_lines() {
    [ -e "$path" ] || return 0
    kept=$lines
    if [ -n "$match" ]; then
        matching
        kept=$(printf '%s' "$kept" | grep -avE -e "$match"; echo .)
        kept=${kept%.}
    fi
    if is_given line; then
        kept=$(printf '%s' "$kept" | LINE=$line awk '$0 "" != ENVIRON["LINE"] ""' && echo .)
        kept=${kept%.}
    fi
    if [ "$kept" = "$lines" ]; then edit_file "$text"; else edit_file "$kept"; fi
}
