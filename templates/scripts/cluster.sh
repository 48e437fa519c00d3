# shellcheck shell=bash
# Joining the cluster, and proving that its DNS works from this node.

ask_api() { ask --cacert "$CONFIG/ca.crt" "$@"; }

# The cluster signs its public information once for each token that it accepts.
knows_token() {
    local info
    info=$(ask_api -f "https://$ENDPOINT/api/v1/namespaces/kube-public/configmaps/cluster-info") &&
        [[ $info = *"jws-kubeconfig-$TOKEN_ID"* ]]
}

reach_vip() { try "API VIP $ENDPOINT is unreachable" await "$1" ask_api -f "https://$ENDPOINT/readyz"; }

await_token() {
    reach_vip 60
    await 30 knows_token && return
    reach_vip 0
    die "join token $TOKEN_ID is invalid or has expired"
}

# kubeadm refuses to join over what an earlier try left behind.
undo_join() {
    [[ ! -e $STATE/join.tried ]] || try "cannot undo the last try" kubeadm reset phase cleanup-node
    touch "$STATE/join.tried"
}

join_cluster() { try "kubeadm join failed" kubeadm join --config "$CONFIG/join.yaml"; }

step_join() {
    await_token
    undo_join
    join_cluster
}

# Asks for kubernetes.default.svc.<domain>, and wants no error and at least one answer.
dns_answers() (
    exec 3<> "/dev/udp/$DNS_ADDRESS/53" || exit
    # printf would send each line as a packet of its own.
    printf '%b' "$DNS_QUERY" | dd bs=512 iflag=fullblock status=none >&3
    read -ra reply < <(timeout 1 dd bs=512 count=1 status=none <&3 | od -An -tu1 -N8) || exit
    ((${#reply[@]} == 8 && (reply[3] & 15) == 0 && reply[7] > 0))
)

has_pod_network() { compgen -G '/etc/cni/net.d/*.conf*' > /dev/null; }

step_dns() {
    await 90 services_routed || die "kube-proxy has not started on this node"
    await 60 has_pod_network || die "no pod network is installed: /etc/cni/net.d is empty"
    await 30 dns_answers || die "cluster DNS at $DNS_ADDRESS does not answer"
    try "cannot annotate the Node" as_kubelet annotate --overwrite node "$NAME" "$DNS_ANNOTATION=true"
}
