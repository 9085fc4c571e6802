step_block() {
    read_to_edit
    begin="$comment BEGIN kubewright ${marker:-$role}$nl" end="$comment END kubewright ${marker:-$role}$nl"
    case $content in '' | *"$nl") ;; *) content=$content$nl ;; esac
    case $nl$content in *"$nl$begin"* | *"$nl$end"*) fail "\`content\` holds the block's own marker line" ;; esac
    block=$begin$content$end
    [ "$state" = present ] || block=

    whole=$nl$lines
    case $whole in
        *"$nl$begin"*)
            before=${whole%%"$nl$begin"*}$nl rest=$nl${whole#*"$nl$begin"}
            case $rest in *"$nl$end"*) ;; *) fail "$path has the block's first marker line, and not its last" ;; esac
            edit_file "${before#"$nl"}$block${rest#*"$nl$end"}"
            ;;
        *) if [ -n "$block" ]; then edit_file "$lines$block"; else edit_file "$text"; fi ;;
    esac
}
