# Writes a backup, which docs/maintenance.md describes, and prints its path.
# Takes: format, name, about, inventory. Its arguments are the paths of `control_plane_files`.

umask 077
open_record
work=$record/backups/work
rm -rf "$work"
mkdir -p "$work/files"
trap 'rm -rf "$work"' EXIT
cd "$work" || exit

echo "$format" >format
printf '%s\n' "$about" >about.json
printf '%s' "$inventory" >inventory.yaml
cp "$manifests/kube-apiserver.yaml" .
shared_files "$@" | while IFS= read -r path; do
    mkdir -p "files${path%/*}"
    cp "$path" "files$path"
done
keys=$(flag_of kube-apiserver encryption-provider-config | on_the_host kube-apiserver)
if [ -n "$keys" ] && [ ! -f "files$keys" ]; then
    echo "the API server's encryption keys are not in $keys, and a backup without them could not be read" >&2
    exit 1
fi
find_etcd
pick_member
save_snapshot etcd.db

sums=$(find . -type f -exec sha256sum {} +)
echo "$sums" >SHA256SUMS
tar -cf "../$name.part" ./format ./about.json ./inventory.yaml ./kube-apiserver.yaml ./files ./etcd.db ./SHA256SUMS
sync "../$name.part"
mv "../$name.part" "../$name"
# Of those taken before something risky, the last three stay.
printf '%s\n' "$record"/backups/2*.tar | head -n -3 | xargs -r rm -f
echo "$record/backups/$name"
