#!/bin/bash
# ignite.sh NODE-DIRECTORY CONFIG-DRIVE, in private mount and PID namespaces.
# Does what an initramfs would: gets a lease, then lets Ignition write to the node's root.
set -euo pipefail
. "$(dirname "$0")/../common.sh"
root=$1/root initramfs=$1/initramfs metadata=$2/openstack/latest

mount -t overlay overlay -o "lowerdir=${LAYERS[node]}" "$initramfs"
mount -t tmpfs run "$initramfs/run"
mount -t tmpfs tmp "$initramfs/tmp"
mount -t proc -o ro proc "$initramfs/proc"
mount --bind "$root" "$initramfs/mnt"
mkdir -p "$initramfs/run/systemd/resolve"
cp "$metadata/user_data" "$initramfs/run/config.ign"
cp "$LAB_D/node/lease.sh" "$initramfs/run/"
rm -f "$root/etc/hostname"

ip link set lo up
ip link set eth0 up
chroot "$initramfs" busybox udhcpc -fqn -t 30 -T 1 -i eth0 -s /run/lease.sh || echo "lab: no DHCP lease"
for stage in fetch files; do
  chroot "$initramfs" env -i PATH=/usr/sbin:/usr/bin IGNITION_CONFIG_FILE=/run/config.ign \
    /usr/lib/dracut/modules.d/30ignition/ignition -platform file -root /mnt -stage $stage -fetch-timeout 60s -log-to-stdout
done
ip -4 addr flush dev eth0

# Such a node runs without cloud-init. These defaults stand in for it.
touch "$root/etc/cloud/cloud-init.disabled"
printf '[Match]\nName=eth*\n[Network]\nDHCP=ipv4\nIPv6AcceptRA=yes\n[DHCPv4]\nUseMTU=yes\n' >"$root/etc/systemd/network/99-dhcp.network"
[ -e "$root/etc/hostname" ] ||
  chroot "$initramfs" jq -r '.hostname | split(".")[0]' <"$metadata/meta_data.json" >"$root/etc/hostname"
