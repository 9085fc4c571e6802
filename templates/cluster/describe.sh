# How a node is set up, for `export`. Changes nothing, and reads no key.

# show LABEL FILE
show() {
    [ ! -f "$2" ] || { cat "$2" && frame "$1"; }
}

show kubelet /var/lib/kubelet/config.yaml
show kubelet-patch /etc/kubewright/patches/kubeletconfiguration+merge.json
show node-env /etc/kubewright/node.env
! grep -qs "^# Set by kubewright" /etc/containerd/config.toml || show containerd /etc/containerd/config.toml
grep -hsE '^[^#]*https?://' /etc/apt/sources.list /etc/apt/sources.list.d/* /etc/yum.repos.d/* | grep -oE 'https?://[^ ]+' || true
frame repositories
grep -hs 'http://' /etc/containerd/certs.d/*/hosts.toml /etc/containerd/config.toml | grep -v '^ *#' | grep -oE 'http://[^"/@'\'']+' || true
frame plain-http

[ -f "$manifests/kube-apiserver.yaml" ] || exit 0
for pod in etcd $components; do show "manifest $pod" "$manifests/$pod.yaml"; done
[ ! -f /etc/systemd/system/kubewright-certificates.timer ] || systemctl -q is-enabled kubewright-certificates.timer || frame renewal-is-off
harmless='Policy|(KubeScheduler|Admission|Authentication|Authorization|EgressSelector|Tracing)Configuration'
{ shared_files; [ ! -f "$record/files" ] || cat "$record/files"; } | sort -u | while IFS= read -r path; do
    if grep -qsE "^kind: *[\"']?($harmless)\\b" "$path"; then show "harmless $path" "$path"; else frame private "$path"; fi
done
