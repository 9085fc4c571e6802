# A control plane's certificates, and whether its etcd answers.

cat /etc/kubernetes/pki/*.crt /etc/kubernetes/pki/etcd/*.crt
frame certificates
! kube get --raw /readyz/etcd >/dev/null || frame etcd-answers
