#!/bin/sh
# Applies a DHCP lease. udhcpc calls it, with the lease in the environment.
[ "$1" = bound ] || exit 0
ip addr add "${ip:?}/${mask:?}" dev eth0
[ -z "${router:-}" ] || ip route add default via "$router"
for server in ${dns:-}; do echo "nameserver $server"; done >/etc/resolv.conf
