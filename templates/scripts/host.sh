# shellcheck shell=bash
# The machine's own settings. They are made again at every boot.

step_trust() {
    local system
    for system in /etc/ssl/certs/ca-certificates.crt /etc/pki/tls/certs/ca-bundle.crt /etc/ssl/ca-bundle.pem /dev/null; do
        [[ ! -e $system ]] || break
    done
    cat "$system" "$CONFIG/trust.pem" > "$CONFIG/ca-bundle.pem"
}

has_address() { [[ $(ip -o address show to "$1") ]]; }

configure_addresses() {
    local device cidr
    device=$(interface) || die "no network interface has the MAC address $MAC"
    for cidr in $IPV6_ADDRESSES; do
        # Forwarding would otherwise make the kernel ignore router advertisements.
        [[ $(< "/proc/sys/net/ipv6/conf/$device/accept_ra") != 1 ]] || echo 2 > "/proc/sys/net/ipv6/conf/$device/accept_ra"
        echo 1 > /proc/sys/net/ipv6/conf/all/forwarding
        # Many images ask DHCP for IPv4 only.
        has_address "${cidr%/*}" || ip address add "$cidr" dev "$device" nodad
    done
    await 30 has_address "$ADDRESS" || die "$device did not get the address $ADDRESS"
    grep -qxF "$ADDRESS $NAME" /etc/hosts || echo "$ADDRESS $NAME" >> /etc/hosts
}

# CoreDNS exits if it is given no upstream resolver, or one on loopback.
choose_resolver() {
    local file
    rm -f "$CONFIG/resolv.conf"
    for file in /run/systemd/resolve/resolv.conf /etc/resolv.conf; do
        if grep -qsE '^nameserver' $file && ! grep -qE '^nameserver\s+(127\.|::1)' $file; then
            ln -s $file "$CONFIG/resolv.conf"
            return
        fi
    done
    echo "nameserver $ADDRESS" > "$CONFIG/resolv.conf"
}

step_host() {
    local unit
    configure_addresses
    choose_resolver
    [[ -e /proc/sys/net/bridge ]] || try "cannot load br_netfilter" modprobe br_netfilter
    try "cannot set the network's sysctls" sysctl -p /etc/sysctl.d/90-keelstack.conf
    # These would reboot nodes at times of their own choosing.
    for unit in zincati locksmithd; do
        [[ ! -e /usr/lib/systemd/system/$unit.service ]] || systemctl mask --now $unit
    done
}
