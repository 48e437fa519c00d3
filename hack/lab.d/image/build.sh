#!/bin/bash
# Builds whatever is missing or out of date in $IMAGE. It downloads packages, so it runs outside the lab's
# network, and it mounts overlays, so it runs in a mount namespace of its own.
set -euo pipefail
. "$(dirname "$0")/../common.sh"

RELEASES=$LAB_D/../../data/releases.yaml
release() { sed -n "s/^$1: //p" "$RELEASES"; }
KUBERNETES=$(release tested)
CNI_PLUGINS=(bridge host-local loopback portmap)

. "$LAB_D/image/packages.sh"
. "$LAB_D/image/systems.sh"
. "$LAB_D/image/containers.sh"
. "$LAB_D/image/mirror.sh"

mkdir -p "$IMAGE"
fetch_conda_packages
fetch_debian_packages
inputs=$(digest_of "$LAB_D"/{common.sh,image} "$RELEASES")
cached "$IMAGE/node" "$inputs" build_system node
cached "$IMAGE/stock" "$inputs" build_system stock
cached "$IMAGE/containers" "$inputs" build_containers
cached "$IMAGE/mirror" "$inputs" build_mirror
