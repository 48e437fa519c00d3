# shellcheck shell=bash
# A libvirtd beside OpenStack. It shares no files with its clients, so to them it is like a remote one.

libvirt_answers() { virsh -q -c "$LIBVIRT_URI" version >/dev/null 2>&1; }

libvirt_up() { # DISK...
  local pid
  pid=$(require_init_pid)
  need_packages libvirt-clients
  exec 9>"$STATE/libvirt.lock"
  flock 9
  unshare --mount --pid --fork "$LAB_D/libvirt/build.sh" stock "$@" >"$STATE/libvirt.log" 2>&1 &
  await_job $! "$STATE/libvirt.log"
  if libvirt_answers; then return; fi
  setsid -w nsenter -t "$pid" -p -n -u -i unshare --mount env LAB_STATE="$STATE" "$LAB_D/libvirt/start.sh" \
    </dev/null >>"$STATE/libvirt.log" 2>&1 9>&- &
  await_job $! "$STATE/libvirt.log"
  libvirt_answers || die "libvirtd does not answer; see $STATE/libvirt.log"
  log "libvirt is up; try: hack/lab exec virsh list"
}
