# shellcheck shell=bash
# Swift's configuration: one device, one replica, no background daemons.

configure_swift() {
  mkdir -p "$RUN"/swift/d1
  printf '[swift-hash]\nswift_hash_path_suffix = lab\n' >/etc/swift/swift.conf
  local s port=6200
  for s in object container account; do
    cat >/etc/swift/$s-server.conf <<EOF
[DEFAULT]
bind_ip = 127.0.0.1
bind_port = $port
workers = 0
user = root
devices = $RUN/swift
mount_check = false
disable_fallocate = true
[pipeline:main]
pipeline = $s-server
[app:$s-server]
use = egg:swift#$s
EOF
    [ -e /etc/swift/$s.ring.gz ] || python3 "$LAB_D/cloud/swift_ring.py" $s $port
    port=$((port + 1))
  done
  { cat <<EOF
[DEFAULT]
bind_ip = $API
bind_port = 8080
workers = 0
user = root
[pipeline:main]
pipeline = catch_errors gatekeeper proxy-logging cache listing_formats bulk tempurl authtoken keystoneauth copy slo dlo proxy-logging proxy-server
[app:proxy-server]
use = egg:swift#proxy
account_autocreate = true
[filter:cache]
use = egg:swift#memcache
memcache_servers = $API:11211
[filter:proxy-logging]
use = egg:swift#proxy_logging
[filter:keystoneauth]
use = egg:swift#keystoneauth
operator_roles = admin, swiftoperator
EOF
    for s in catch_errors gatekeeper listing_formats bulk tempurl copy slo dlo; do
      printf '[filter:%s]\nuse = egg:swift#%s\n' $s $s
    done
    credentials filter:authtoken
    cat <<EOF
paste.filter_factory = keystonemiddleware.auth_token:filter_factory
www_authenticate_uri = http://$API:5000/v3
interface = public
delay_auth_decision = true
cache = swift.cache
EOF
  } >/etc/swift/proxy-server.conf
}
