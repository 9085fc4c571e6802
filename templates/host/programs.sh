# Programs from plain releases.

# place FILE FOLDER NAME: a program that is running keeps its old file.
place() {
    remember "$2/$3"
    install -D -m 755 "$1" "$2/.$3.new"
    sync "$2/.$3.new"
    mv -f "$2/.$3.new" "$2/$3"
}

# unpack ARCHIVE FOLDER
unpack() {
    rm -rf "$1.d"
    mkdir "$1.d"
    tar -xzf "$1" -C "$1.d" --no-same-owner
    for file in "$1.d"/* "$1.d"/bin/*; do
        [ ! -f "$file" ] || [ ! -x "$file" ] || place "$file" "$2" "${file##*/}"
    done
    rm -rf "$1.d"
}

note_program() {
    note programs "$(grep -sv "^$1 " "$record/programs" || true; echo "$1 $2")"
}

# install_program NAME VERSION FILE
install_program() {
    note_program "$1" 0.0.0
    case $1 in
        containerd) : >"$record/pending/restart.containerd" && unpack "$3" /usr/local/bin ;;
        crictl) unpack "$3" /usr/local/bin ;;
        cni_plugins) unpack "$3" /opt/cni/bin ;;
        runc) place "$3" /usr/local/sbin runc ;;
        *) place "$3" /usr/local/bin "$1" ;;
    esac
    note_program "$1" "$2"
    rm "$3"
}
