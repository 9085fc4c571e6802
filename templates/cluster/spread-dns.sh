# If every CoreDNS pod is on one node, replaces one. The scheduler prefers a node that has none.

pods=$(kube get pods -l k8s-app=kube-dns --field-selector status.phase=Running -o 'jsonpath={range .items[*]}{.spec.nodeName} {.metadata.name}{"\n"}{end}')
[ "$(echo "$pods" | wc -l)" -ge 2 ] || exit 0
[ "$(echo "$pods" | cut -d ' ' -f 1 | sort -u | wc -l)" = 1 ] || exit 0
kube delete pod "${pods##* }" --request-timeout 0 --timeout 120s >&2
kube rollout status deployment coredns --request-timeout 0 --timeout 300s >&2
