# shellcheck shell=bash
# Installs what the image lacks, and starts the container runtime.

# From version 10, cloud images of the Red Hat family come without it.
lacks_bridge_module() { have dnf && [[ ! -e /proc/sys/net/bridge ]] && ! modprobe -qn br_netfilter; }

step_packages() {
    local program missing=() trust=()
    for program in curl tar iptables conntrack; do have $program || missing+=("$program"); done
    [[ ! -e $CONFIG/keepalived.conf || $KEEPALIVED_IMAGE ]] || have keepalived || missing+=(keepalived)
    if lacks_bridge_module; then missing+=("kernel-modules-extra-$(uname -r)"); fi
    ((${#missing[@]})) || return 0
    if have apt-get; then
        [[ ! -e $CONFIG/trust.pem ]] || trust=(-o "Acquire::https::CaInfo=$CONFIG/ca-bundle.pem")
        try "cannot reach the package mirror" outbound apt-get "${trust[@]}" -q update
        DEBIAN_FRONTEND=noninteractive try "cannot install ${missing[*]}" \
            outbound apt-get "${trust[@]}" -qy --no-install-recommends install "${missing[@]}"
    elif have dnf && [[ ! -e /run/ostree-booted ]]; then
        [[ ! -e $CONFIG/trust.pem ]] || trust=("--setopt=sslcacert=$CONFIG/ca-bundle.pem")
        try "cannot install ${missing[*]}" outbound dnf "${trust[@]}" -qy install "${missing[@]/conntrack/conntrack-tools}"
    elif [[ ${missing[*]} != conntrack ]]; then # which Kubernetes can do without from 1.32
        give_up "the image has no package manager and lacks ${missing[*]}; keepalived can come from kubernetes.images.keepalived"
    fi
}

download() {
    try "cannot download $1" outbound curl -gfsSL --connect-timeout 15 --speed-limit 1000 --speed-time 30 -o "$2" "$1"
}

# COMPONENT: leaves its verified file in the current directory, under that name.
fetch() {
    local url=${1^^}_URL sums=${1^^}_CHECKSUM hash file wanted='' got
    download "${!sums}" "$1.sums"
    while read -r hash file || [[ $hash ]]; do
        file=${file#\*}
        if [[ $hash =~ ^[0-9a-f]{64}$ && (! $file || ${file##*/} = "${!url##*/}") ]]; then wanted=$hash; fi
    done < <(tr -d '\r' < "$1.sums")
    [[ $wanted ]] || die "cannot download ${!sums}: it holds no checksum for ${!url##*/}"
    download "${!url}" "$1"
    got=$(sha256sum < "$1")
    [[ ${got%% *} = "$wanted" ]] || give_up "bad checksum of ${!url}: expected $wanted, got ${got%% *}"
}

cni_directory() {
    { sed -nE "s/^\s*bin_dirs?\s*=[[ ]*[\"']([^\"']+).*/\1/p" /etc/containerd/config.toml 2> /dev/null || true
      echo /opt/cni/bin; } | sed -n 1p
}

has_cni() {
    local plugin
    for plugin in bridge host-local loopback portmap; do [[ -x $1/$plugin ]] || return; done
}

step_download() {
    local component wanted=() jobs=() plugins
    plugins=$(cni_directory)
    if ! { have kubelet && have kubectl && [[ $(kubeadm version -o short 2> /dev/null) = "v$VERSION" ]]; }; then
        wanted+=(kubelet kubectl kubeadm)
    fi
    have containerd && have ctr || wanted+=(containerd)
    have runc || wanted+=(runc)
    has_cni "$plugins" || wanted+=(cni)
    ((${#wanted[@]})) || return 0
    mkdir -p "$STATE/download" /opt/bin /opt/cni/bin "$plugins"
    cd "$STATE/download" || return
    for component in "${wanted[@]}"; do fetch "$component" & jobs+=($!); done
    all "${jobs[@]}"
    for component in "${wanted[@]}"; do
        case $component in
        containerd) tar -xzf containerd --no-same-owner --strip-components=1 -C /opt/bin ;;
        cni)
            tar -xzf cni --no-same-owner -C /opt/cni/bin
            has_cni "$plugins" || ln -sf -t "$plugins" /opt/cni/bin/*
            ;;
        *) install "$component" /opt/bin/ ;;
        esac
    done
    rm -r "$STATE/download"
}

# An image's own unit stays. Ours then goes on top of it only if we brought the program.
install_unit() {
    if ! systemctl cat "$1" &> /dev/null; then
        cp "$CONFIG/$1.service" /etc/systemd/system/
    elif [[ -e /opt/bin/$1 ]]; then
        cp "$CONFIG/$1.service" "/etc/systemd/system/$1.service.d/90-keelstack.conf"
    fi
}

step_runtime() {
    local action=start
    kubeadm config images list --config "$CONFIG/kubeadm.yaml" > "$STATE/images"
    if [[ ! -e /etc/containerd/config.toml ]]; then
        mkdir -p /etc/containerd
        sed "s|@PAUSE@|$(grep /pause: "$STATE/images")|" "$CONFIG/containerd.toml" > /etc/containerd/config.toml
        action=restart
    fi
    [[ ! -s $CONFIG/outbound.env ]] || action=restart
    install_unit containerd
    install_unit kubelet
    systemctl -q enable containerd kubelet keelstack-network
    try "containerd does not start" systemctl $action containerd
}

pull() {
    try "cannot pull image $1" outbound timeout 900 ctr -n k8s.io images pull --hosts-dir /etc/containerd/certs.d "$1"
}

step_images() {
    local image present jobs=() pattern=.
    [[ $START != worker ]] || pattern='/(pause|kube-proxy|coredns):'
    present=$(ctr -n k8s.io images list -q)
    for image in $(grep -E "$pattern" "$STATE/images") $(have keepalived || echo "$KEEPALIVED_IMAGE"); do
        if ! grep -qxF "$image" <<< "$present"; then pull "$image" & jobs+=($!); fi
    done
    all "${jobs[@]}"
}

step_services() {
    try "the pod firewall cannot be set" systemctl start keelstack-network
    [[ ! -e $CONFIG/keepalived.conf ]] || systemctl -q enable --now keelstack-vip
}
