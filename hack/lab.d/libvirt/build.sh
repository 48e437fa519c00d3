#!/bin/bash
# Installs libvirt, QEMU and a kernel as a layer above the nodes' Debian, and makes the named disks bootable.
# It downloads packages and mounts overlays, so it runs outside the lab's network, in namespaces of its own.
set -euo pipefail
. "$(dirname "$0")/../common.sh"

MERGED=$VIRT/merged
PACKAGES=(qemu-system-x86 qemu-utils ipxe-qemu dnsmasq-base libvirt-daemon libvirt-daemon-{common,log}
  libvirt-daemon-driver-{qemu,network,storage} linux-image-cloud-amd64 dracut dracut-network grub-pc-bin fdisk gdisk
  e2fsprogs)

overlay() { # LOWER UPPER
  rm -rf "$VIRT/work"
  mkdir -p "$2" "$MERGED" "$VIRT/work"
  mount -t overlay overlay -o "lowerdir=$1,upperdir=$2,workdir=$VIRT/work" "$MERGED"
}

install_packages() {
  overlay "$IMAGE/debian-full" "$VIRT/packages"
  mount -t proc -o ro proc "$MERGED/proc"
  printf '#!/bin/sh\nexit 101\n' | install /dev/stdin "$MERGED/usr/sbin/policy-rc.d" # start no service
  install -Dm 644 /dev/stdin "$MERGED/etc/dracut.conf.d/lab.conf" <<'END'
hostonly=no
compress=cat
dracutmodules="base bash systemd systemd-initrd dracut-systemd rootfs-block udev-rules systemd-networkd ignition"
drivers="virtio_pci virtio_blk virtio_net qemu_fw_cfg"
add_dracutmodules+=" kernel-modules "
END
  chroot "$MERGED" env DEBIAN_FRONTEND=noninteractive apt-get -qy --no-install-recommends \
    -o APT::Sandbox::User=root install "${PACKAGES[@]}"
  umount -R "$MERGED"
}

# A disk that a BIOS boots, made without mounting it. "ignition" is "node", with Ignition in place of cloud-init.
build_disk() { # NAME DIRECTORY
  local tools=$VIRT/tools raw=$VIRT/disk.raw arguments='root=LABEL=root rw console=ttyS0 net.ifnames=0 mitigations=off quiet'
  rm -rf "$VIRT/guest" "$raw"
  overlay "${LAYERS[${1/ignition/node}]}" "$VIRT/guest"
  if [ "$1" = ignition ]; then
    arguments+=' ignition.firstboot ignition.platform.id=qemu cloud-init=disabled rd.systemd.journald.forward_to_console=1'
    printf '[Match]\nName=eth0\n[Network]\nDHCP=ipv4\n' >"$MERGED/etc/systemd/network/dhcp.network"
  fi
  cp -a "$VIRT/packages/usr/lib/modules" "$MERGED/usr/lib/"
  cp "$VIRT"/packages/boot/vmlinuz-* "$MERGED/boot/vmlinuz"
  cp "$VIRT"/packages/boot/initrd.img-* "$MERGED/boot/initrd"
  cp "$VIRT"/packages/boot/config-* "$MERGED/boot/" # kubeadm's preflight reads it
  printf 'linux /boot/vmlinuz %s\ninitrd /boot/initrd\nboot\n' "$arguments" |
    install -Dm 644 /dev/stdin "$MERGED/boot/grub/grub.cfg"

  mkdir -p "$tools" "$2"
  mount -t overlay overlay -o "lowerdir=$VIRT/packages:$IMAGE/debian-full" "$tools"
  mount --rbind "$STATE" "$tools/mnt"
  local there=/mnt${VIRT#"$STATE"}
  truncate -s 6G "$raw"
  chroot "$tools" sfdisk -q "$there/disk.raw" <<<'start=2048, type=83, bootable'
  chroot "$tools" mke2fs -q -t ext4 -L root -E offset=1048576 -d "$there/merged" "$there/disk.raw" $((6 * 1024 - 1))M
  dd if="$tools/usr/lib/grub/i386-pc/boot.img" of="$raw" bs=440 count=1 conv=notrunc status=none
  chroot "$tools" grub-mkimage -O i386-pc -p '(hd0,msdos1)/boot/grub' biosdisk part_msdos ext2 normal linux boot \
    >"$VIRT/grub.img"
  dd if="$VIRT/grub.img" of="$raw" bs=512 seek=1 conv=notrunc status=none
  chroot "$tools" qemu-img convert -O qcow2 "$there/disk.raw" "/mnt${2#"$STATE"}/disk.qcow2"
  umount -R "$tools" "$MERGED"
  rm -r "$raw" "$VIRT/guest"
}

mkdir -p "$VIRT"
cached "$VIRT/packages" "${PACKAGES[*]} $(<"$IMAGE/debian-full.stamp")" install_packages
for disk; do
  [[ $disk =~ ^(stock|node|ignition)$ ]] || die "there is no disk $disk; there are stock, node and ignition"
  key=$(digest_of "$0" "$VIRT/packages.stamp" "$IMAGE/node.stamp")
  cached "$IMAGE/mirror/disks/$disk" "$key" build_disk "$disk" "$IMAGE/mirror/disks/$disk"
done
