#!/bin/bash
# PID 1 of the mirror. It ends with either server, so that a half-dead mirror does not look alive.
trap 'exit 0' TERM INT
nginx -c /etc/mirror/nginx.conf &
docker-registry serve /etc/mirror/registry.yml &
wait -n
