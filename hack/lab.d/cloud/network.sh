# shellcheck shell=bash
# The physical network: two switches, and a network namespace for each host.

make_network() {
  printf '127.0.0.1 localhost oslab %s\n' "${!HOST_ID[*]}" >/etc/hosts
  rm -f /etc/resolv.conf; echo 'nameserver 127.0.0.1' >/etc/resolv.conf
  ip link set lo up
  # These two bridges stand for physical switches.
  sysctl -qw net.bridge.bridge-nf-call-{ip,ip6,arp}tables=0
  ip link add mgmt address 02:00:00:00:00:01 type bridge mcast_snooping 0
  ip link add ext address 02:00:00:00:00:02 type bridge
  ip addr add "$API/24" dev mgmt; ip addr add "$EXT.1/24" dev ext
  ip link set mgmt up; ip link set ext up
  local h br
  for h in "${!HOST_ID[@]}"; do
    ip netns add "$h"
    ip -n "$h" link set lo up
    for br in mgmt ext; do
      ip link add "$br-$h" type veth peer name "${br}0" netns "$h"
      ip link set "$br-$h" master "$br" up
      ip -n "$h" link set "${br}0" up
    done
    ip -n "$h" addr add "$MGMT.${HOST_ID[$h]}/24" dev mgmt0
    # Neutron filters IPv6 only where it is on by default, but a host must take no address on a tenant's network.
    ip netns exec "$h" sysctl -qw net.bridge.bridge-nf-call-{ip,ip6}tables=1 net.ipv6.conf.ext0.disable_ipv6=1 \
      net.ipv6.conf.default.{accept_ra=0,addr_gen_mode=1}
  done
}
