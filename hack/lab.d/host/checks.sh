# shellcheck shell=bash
# Refuses a machine that cannot run the lab, before anything is changed.

MEMORY_GIB=9

require_root() { [ "$EUID" = 0 ] || die "the lab makes namespaces and mounts, so it must run as root"; }

memory_bytes() { # the machine's, or the limit of this process's cgroup if that is lower
  local cgroup
  cgroup=$(awk -F: '$2 == "memory" {print $3}' /proc/self/cgroup)
  {
    awk '$1 == "MemTotal:" {printf "%.0f\n", $2 * 1024}' /proc/meminfo
    awk '$1 == "hierarchical_memory_limit" {print $2}' "/sys/fs/cgroup/memory$cgroup/memory.stat" 2>/dev/null || true
  } | sort -n | sed -n 1p
}

check_host() {
  local system gib
  # shellcheck source=/dev/null
  system=$(. /etc/os-release && echo "$ID ${VERSION_ID:-} $(uname -m)")
  [ "$system" = "debian 12 x86_64" ] || die "the lab needs Debian 12 on x86_64, and this is $system"
  if [ "$(stat -fc %T /sys/fs/cgroup/memory 2>/dev/null)" != cgroupfs ] || [ ! -d /sys/fs/cgroup/unified ]; then
    die "the lab's nodes have been tried only with cgroup v1 (the hybrid layout), which this machine does not use;" \
      "boot it with systemd.unified_cgroup_hierarchy=0"
  fi
  gib=$(($(memory_bytes) >> 30))
  ((gib >= MEMORY_GIB)) || die "the lab needs $MEMORY_GIB GiB of memory, and this machine allows $gib"
}
