#!/bin/bash
# balancer.sh PORT ADDRESS...: makes this host the balancer that an inventory's `endpoint.address` stands for.
set -euo pipefail

if ! command -v haproxy > /dev/null; then
    apt-get -qq update
    DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends haproxy
fi
! command -v ufw > /dev/null || ufw allow "$1/tcp"
cat > /etc/haproxy/haproxy.cfg << END
defaults
    mode tcp
    timeout connect 1s
    timeout client 4h
    timeout server 4h
    option redispatch 1
listen api
    bind :$1
    option httpchk GET /readyz
    default-server inter 1s fall 2 rise 1 check check-ssl verify none
$(for address in "${@:2}"; do echo "    server $address $address:6443"; done)
END
systemctl reload-or-restart haproxy
