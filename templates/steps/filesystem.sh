step_filesystem() {
    [ -b "$device" ] || fail "$device is not a block device"
    # blkid says "nothing found" of a device that it cannot read.
    head -c 512 "$device" >/dev/null
    # Only a clear "nothing found" lets us go on: a partition table, a RAID member or an error does not.
    status=0
    found=$(blkid -p -o export "$device") || status=$?
    case $nl$found$nl in *"${nl}TYPE=$type$nl"*) return 0 ;; esac
    found=$(echo "$found" | sed -n 's/^TYPE=/a file system or volume of the type /p; s/^PTTYPE=/a partition table of the type /p')
    if [ -n "$found" ] || { [ "$status" != 0 ] && [ "$status" != 2 ]; }; then
        fail "$device is not blank: it has ${found:-something that blkid cannot name}"
    fi
    change "make a file system of the type $type on $device" || return 0
    case $type in
        ext4) mkfs.ext4 -q -F ${label:+-L "$label"} "$device" ;;
        *) "mkfs.$type" -q ${label:+-L "$label"} "$device" ;;
    esac
}
