# Only repositories that still name CentOS's closed mirror list are touched: a mirror that someone chose stays.
closed='^mirrorlist=https?://mirrorlist\.centos\.org'

case $MAJOR:$ARCHITECTURE in
    7:x86_64) tree=7.9.2009 ;;
    7:*) tree=altarch/7.9.2009 ;;
    *) if grep -qi stream /etc/os-release; then tree=8-stream; else tree=8.5.2111; fi ;;
esac

for file in /etc/yum.repos.d/*.repo; do
    grep -qsE "$closed" "$file" || continue
    if [ "$1" = check ]; then
        echo "point $file at $VAULT/$tree"
        continue
    fi
    original=/var/lib/kubewright/originals$file
    [ -e "$original" ] || install -D -p -m 644 "$file" "$original"
    sed -E -i "s,$closed,#&,; s,^# *baseurl=https?://mirror\\.centos\\.org/[^/]+/[^/]+/,baseurl=$VAULT/$tree/," "$file"
done
