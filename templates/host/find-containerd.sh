# Prints the versions of containerd that the host's package sources offer, as far as they say.

go_outwards
if command -v apt-cache >/dev/null; then
    timeout 120 apt-get -qq update >/dev/null 2>&1 || true
    apt-cache madison containerd | awk '{sub(/^[0-9]+:/, "", $3); print $3}'
else
    timeout 120 dnf -q ${SSL_CERT_FILE:+"--setopt=sslcacert=$SSL_CERT_FILE"} --disableexcludes=all list --showduplicates containerd.io 2>/dev/null | awk '/^containerd/ {print $2}'
fi
