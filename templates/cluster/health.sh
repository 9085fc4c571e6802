# This host's certificates, and on a control plane whether its etcd answers.

leaves
frame certificates
[ ! -f "$kubelet_identity" ] || { sed '/^-----END CERTIFICATE/q' "$kubelet_identity" && frame kubelet; }
[ ! -f /etc/kubernetes/pki/ca.crt ] || { cat /etc/kubernetes/pki/ca.crt && frame ca; }
if [ -f "$manifests/kube-apiserver.yaml" ]; then
    ! kube get --raw /readyz/etcd >/dev/null || frame etcd-answers
elif [ -f "$etcd_home/established" ]; then
    ! curl -q -fs --noproxy '*' --max-time 5 -o /dev/null http://127.0.0.1:2381/health || frame etcd-answers
fi
