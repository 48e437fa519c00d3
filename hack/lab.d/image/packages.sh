# shellcheck shell=bash
# The downloads that the images are made from. Each is kept until its list of packages changes.

CONDA=$IMAGE/conda
FULL=$IMAGE/debian-full

# The part of Debian's cloud image that a node can use.
STOCK_PACKAGES=(systemd systemd-sysv systemd-resolved dbus udev cloud-init openssh-server sudo
  curl ca-certificates iproute2 iputils-ping ethtool kmod procps netbase)
# In the image "node", and in the apt repository of the image "stock".
REPOSITORY_PACKAGES=(keepalived iptables conntrack)
NODE_PACKAGES=(containerd runc nftables ignition policycoreutils etcd-server etcd-client busybox-static jq)

install_conda() { # SPEC...
  python3 -m venv --clear "$STATE/venv"
  "$STATE/venv/bin/pip" install --quiet py-rattler==0.30.2 'pyyaml==6.*'
  "$STATE/venv/bin/python" "$LAB_D/image/conda.py" "$CONDA" "$IMAGE/conda-cache" "$@"
  rm -rf "$IMAGE/conda-cache"
}

fetch_conda_packages() {
  local specs=(kubernetes-{server,node,client}"==$KUBERNETES" cni-plugins==1.3.0 coredns==1.8.4 traefik==3.7.1)
  cached "$CONDA" "${specs[*]}" install_conda "${specs[@]}"
}

apt_in_full() {
  # shellcheck disable=SC2016
  unshare --mount --pid --fork bash -ec 'mount -t proc proc "$1/proc"; exec chroot "$@"' - "$FULL" \
    env DEBIAN_FRONTEND=noninteractive apt-get -qy --no-install-recommends -o APT::Sandbox::User=root "$@"
}

install_full() {
  cp -a "$IMAGE/debian" "$FULL"
  cp --remove-destination /etc/resolv.conf "$FULL/etc/" # systemd-resolved has made it a link
  # Taken before anything else is installed, these are exactly the packages that "stock" lacks.
  mkdir -p "$FULL/srv/debs/partial"
  apt_in_full -o Dir::Cache::Archives=/srv/debs install --download-only "${REPOSITORY_PACKAGES[@]}"
  printf '#!/bin/sh\nexit 101\n' | install /dev/stdin "$FULL/usr/sbin/policy-rc.d" # start no service
  apt_in_full install "${REPOSITORY_PACKAGES[@]}" "${NODE_PACKAGES[@]}"
  apt_in_full clean
  rm "$FULL/usr/sbin/policy-rc.d"
}

fetch_debian_packages() {
  cached "$IMAGE/debian" "${STOCK_PACKAGES[*]}" bootstrap trixie "$IMAGE/debian" "${STOCK_PACKAGES[@]}"
  cached "$FULL" "${STOCK_PACKAGES[*]} ${REPOSITORY_PACKAGES[*]} ${NODE_PACKAGES[*]}" install_full
}
