# shellcheck shell=bash
# Starts whichever services are not running, in the order of their dependencies.

start_rabbitmq() {
  cat >"$RUN"/rabbitmq.conf <<EOF
listeners.tcp.1 = $API:5672
default_user = lab
default_pass = $PW
log.console = true
log.file = false
EOF
  start rabbitmq env HOME="$RUN" RABBITMQ_NODENAME=rabbit@localhost RABBITMQ_CONFIG_FILE="$RUN"/rabbitmq.conf \
    RABBITMQ_MNESIA_BASE="$RUN"/rabbitmq RABBITMQ_LOG_BASE="$RUN"/log ERL_EPMD_ADDRESS=127.0.0.1 \
    RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS='+sbwt none +sbwtdcpu none +sbwtdio none' \
    /usr/lib/rabbitmq/bin/rabbitmq-server
}

start_registry() {
  cat >"$RUN"/registry.yml <<EOF
version: 0.1
log: {level: warn}
storage: {filesystem: {rootdirectory: /srv/registry}}
http: {addr: "$API:$REGISTRY_PORT"}
EOF
  start registry docker-registry serve "$RUN"/registry.yml
}

wsgi() { # NAME PORT FILE UWSGI_OPTION...
  # uWSGI closes each connection; without the header, clients race to reuse it.
  start "$1" uwsgi-core --plugin python3 --http-socket "$API:$2" --wsgi-file "$3" "${@:4}" \
    --need-app --buffer-size 65535 --add-header 'Connection: close' --die-on-term
}

on_host() { # HOST PROGRAM SERVICE
  # Not "ip netns exec": its mounts are one-way, which would hide the namespaces
  # that the service creates. The agents need their own host's /sys/class/net.
  start "$2@$1" nsenter --net="/run/netns/$1" unshare --mount --propagation unchanged \
    sh -c 'busybox mount -t sysfs sysfs /sys && exec "$@"' - \
    "$2" --config-file "/etc/$3/$1.conf"
}

seed() { API=$API EXT=$EXT PW=$PW RUN=$RUN python3 "$LAB_D/cloud/seed.py" "$1"; }

start_cloud() {
  local s h
  ulimit -Sn 8192
  export PYTHONWARNINGS=ignore
  mkdir -p "$RUN"/{log,instances} /var/run/octavia
  once network make_network
  write_config
  install_drivers
  work_around_bugs
  start memcached memcached -u root -l "$API" -U 0
  start_rabbitmq
  start_registry
  start mirror busybox httpd -f -v -p "$API:$MIRROR_PORT" -h /srv/image/mirror
  make_schemas
  [ -d "$RUN"/mysql ] || cp -a /srv/schemas "$RUN"/mysql
  start_mariadb "$RUN"/mysql

  log "starting Keystone"
  # Keystone keeps the caller's token where all threads see it, so with threads one user acts as another.
  wsgi keystone 5000 /usr/bin/keystone-wsgi-public --processes 2
  wsgi placement 8778 /usr/bin/placement-api --threads 8
  start glance-api glance-api
  for s in object container account proxy; do start swift-$s swift-$s-server /etc/swift/$s-server.conf -v; done
  await_http registry "$REGISTRY_PORT"
  python3 "$LAB_D/cloud/fill_registry.py" "http://$API:$REGISTRY_PORT" /srv/image/containers
  await_http keystone 5000
  once identity seed identity
  await rabbitmq bash -c ": </dev/tcp/$API/5672"

  log "starting the APIs"
  start neutron-server neutron-server --config-file /etc/neutron/neutron.conf
  for s in nova-{conductor,scheduler,api} cinder-{api,scheduler,volume} magnum-{api,conductor}; do start "$s" "$s"; done
  wsgi octavia-api 9876 /usr/bin/octavia-wsgi --threads 8 --pyargv '--config-file /etc/octavia/octavia.conf'
  await_http neutron-server 9696
  await_http nova-api 8774

  log "starting the hosts"
  for h in "${!HOST_ID[@]}"; do on_host "$h" neutron-linuxbridge-agent neutron; done
  for s in l3 dhcp; do on_host net1 neutron-$s-agent neutron; done
  for h in "${COMPUTES[@]}"; do on_host "$h" nova-compute nova; done
  for s in placement:8778 glance-api:9292 cinder-api:8776 magnum-api:9511 octavia-api:9876 swift-proxy:8080; do
    await_http "${s%:*}" "${s#*:}"
  done
  once hosts seed hosts
  once cells nova-manage cell_v2 discover_hosts >>"$RUN"/log/schemas.log 2>&1
  once resources seed resources
  start octavia-worker octavia-worker --config-file /etc/octavia/octavia.conf --config-file "$RUN"/octavia/network.conf
  await octavia-worker grep -q 'Starting V2 consumer' "$RUN"/log/octavia-worker.log
  all_running || die "some services died: $(status | awk '/DEAD/ {print $1}' | xargs)"
  touch /run/lab/up.done
}
