# Lets the other control planes take over at once, where they would otherwise wait to find this one dead.
# A leader of etcd that is told to stop passes the lead on first.

[ ! -f /etc/kubewright/vip.conf ] || systemctl stop kubewright-vip
systemctl stop kubelet
for pod in kube-apiserver etcd; do stop "$(containers_of "$pod")"; done
# Should the reboot not come, the node is not left down.
systemd-run --quiet --on-active=120 systemctl start kubelet
