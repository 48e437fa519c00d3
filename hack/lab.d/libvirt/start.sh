#!/bin/bash
# Starts an empty libvirtd. It runs in the lab's network and PID namespaces, and in a mount namespace of its own.
set -euo pipefail
. "$(dirname "$0")/../common.sh"

live=$VIRT/live
root=$live/root
rm -rf --one-file-system "$live"
mkdir -p "$live"/{root,upper,work,run}
mount -t overlay overlay -o "lowerdir=$VIRT/packages:$IMAGE/debian-full,upperdir=$live/upper,workdir=$live/work" "$root"

# Of the kernel's settings, libvirt may change only those of the lab's network.
mount -t proc proc "$root/proc"
mount --bind -o ro "$root/proc/sys" "$root/proc/sys"
mount --bind "$root/proc/sys/net" "$root/proc/sys/net"
mount -o remount,bind,rw "$root/proc/sys/net"
mount -t sysfs sysfs "$root/sys"
# Without /dev/kvm, which nested hosts offer and then cannot honour.
mount -t tmpfs -o mode=755 dev "$root/dev"
mkdir -p "$root"/dev/{net,pts,shm} "$root/run/libvirt"
for device in null zero random urandom tty net/tun; do cp -a "/dev/$device" "$root/dev/$device"; done
mount -t devpts -o newinstance,ptmxmode=666 devpts "$root/dev/pts"
ln -s pts/ptmx "$root/dev/ptmx"
ln -s /proc/self/fd "$root/dev/fd"
mount --bind "$live/run" "$root/run/libvirt"

cp --remove-destination /dev/null "$root/etc/resolv.conf"
echo "127.0.0.1 localhost $(hostname)" >"$root/etc/hosts"
cat >"$root/etc/libvirt/qemu.conf" <<'END'
user = "root"
group = "root"
security_driver = "none"
remember_owner = 0
namespaces = []
cgroup_controllers = []
max_core = 0
END
printf 'auth_unix_rw = "none"\nauth_unix_ro = "none"\nunix_sock_rw_perms = "0700"\n' >"$root/etc/libvirt/libvirtd.conf"
# The nftables backend needs tc's "csum" action, which not every kernel has.
echo 'firewall_backend = "iptables"' >"$root/etc/libvirt/network.conf"
for daemon in virtlogd libvirtd; do
  chroot "$root" env -i HOME=/root PATH=/usr/sbin:/usr/bin "$daemon" --daemon
done
