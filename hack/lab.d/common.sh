# shellcheck shell=bash disable=SC2034
# Names and helpers that all of the lab's scripts share.

LAB_D=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")
STATE=$(readlink -m "${LAB_STATE:-/var/tmp/oslab}")
ROOT=$STATE/rootfs # OpenStack's root file system
IMAGE=$STATE/image # all that nodes boot, pull and download
VIRT=$STATE/virt   # libvirt, QEMU and their state
RUN=/srv/lab       # the state of a running cloud, as seen from inside ROOT

MGMT=198.51.100 # management network and VXLAN underlay (TEST-NET-2)
EXT=203.0.113   # Neutron's external network (TEST-NET-3)
API=$MGMT.1
REGISTRY_PORT=5001
MIRROR_PORT=8000
LIBVIRT_URI="qemu+unix:///system?socket=$VIRT/live/run/libvirt-sock"
PW=lab-password # of every account; nothing outside the lab can connect

# The directories that make up the root of each bootable image, topmost first.
declare -A LAYERS=([node]=$IMAGE/node:$IMAGE/debian-full [stock]=$IMAGE/stock:$IMAGE/debian)

log() { printf '[lab %4ds] %s\n' "$SECONDS" "$*" >&2; }
die() { log "error: $*"; exit 1; }

digest() { sha256sum | cut -d' ' -f1; }

digest_of() { # FILE-OR-DIRECTORY...
  find "$@" -type f ! -name '*.pyc' | LC_ALL=C sort | xargs -d '\n' cat | digest
}

cached() { # DIRECTORY KEY CMD...: CMD makes DIRECTORY, unless it was last made for the same KEY
  local directory=$1 key
  key=$(digest <<<"$2")
  shift 2
  if [ -d "$directory" ] && grep -qsx "$key" "$directory.stamp"; then return; fi
  rm -rf --one-file-system "$directory" "$directory.stamp"
  "$@"
  echo "$key" >"$directory.stamp"
}

bootstrap() { # SUITE DIRECTORY PACKAGE...: installs Debian from the mirror that this machine's apt uses
  local suite=$1 directory=$2
  shift 2
  # shellcheck disable=SC2016
  apt-get indextargets --format 'deb $(REPO_URI) $(CODENAME) main' 'Created-By: Packages' 'Origin: Debian' |
    grep -E ' bookworm(-security)? ' | sed "s/ bookworm/ $suite/" | sort -u >"$directory.list" ||
    die "apt knows no Debian 12 mirror; check its sources and run apt-get update"
  apt-config dump | grep -E '^Acquire::(Check-|https?::Proxy)' >"$directory.conf" || true
  mmdebstrap --mode=root --variant=apt --skip=cleanup/apt/lists --aptopt="$directory.conf" \
    --dpkgopt=force-unsafe-io --dpkgopt='path-exclude=/usr/share/'{doc,man,locale}'/*' \
    --include="$*" "$suite" "$directory" "$directory.list"
}
