//! kubeadm's config files, in its API v1beta4.

use std::net::{IpAddr, SocketAddr};

use keelstack_config::{API_PORT, InstallConfig, Kubernetes, Version};
use serde_json::{Map, Value, json};

use crate::description::File;
use crate::{Error, Node, Pki, Start, join, yaml};

const API_VERSION: &str = "kubeadm.k8s.io/v1beta4";
const ETCD_PEER_PORT: u16 = 2380;
const CRI_SOCKET: &str = "unix:///run/containerd/containerd.sock";
const CONTROL_PLANE: &str = "node-role.kubernetes.io/control-plane";
/// The default is under `/usr`, which some systems mount read-only.
const VOLUME_PLUGINS: &str = "/var/lib/kubelet/volumeplugins";
const TOKEN_LIFETIME: &str = "1h";

/// Whether a kubelet may register its own Node with this label. The installer sets the others.
pub fn kubelet_may_set(label_key: &str) -> bool {
    const WELL_KNOWN: [&str; 10] = [
        "kubernetes.io/hostname",
        "kubernetes.io/arch",
        "kubernetes.io/os",
        "beta.kubernetes.io/arch",
        "beta.kubernetes.io/os",
        "beta.kubernetes.io/instance-type",
        "topology.kubernetes.io/region",
        "topology.kubernetes.io/zone",
        "failure-domain.beta.kubernetes.io/region",
        "failure-domain.beta.kubernetes.io/zone",
    ];
    let prefix = label_key.split_once('/').map_or("", |(prefix, _)| prefix);
    let under = |domains: [&str; 2]| domains.iter().any(|domain| format!(".{prefix}").ends_with(domain));
    !under([".kubernetes.io", ".k8s.io"])
        || under([".kubelet.kubernetes.io", ".node.kubernetes.io"])
        || WELL_KNOWN.contains(&label_key)
}

pub(crate) fn has_workers(config: &InstallConfig) -> bool {
    config.compute.iter().any(|pool| pool.replicas > 0)
}

pub(crate) fn api_at(address: IpAddr) -> String {
    SocketAddr::new(address, API_PORT).to_string()
}

pub(crate) fn endpoint(config: &InstallConfig) -> String {
    api_at(config.platform.api_vips[0])
}

/// Every node gets `kubeadm.yaml`, if only to list its images. Those that join also get `join.yaml`.
pub(crate) fn files(config: &InstallConfig, pki: &Pki, node: &Node) -> Result<Vec<File>, Error> {
    let kubernetes = crate::kubernetes(config)?;
    let local_endpoint = json!({ "advertiseAddress": node.address(), "bindPort": API_PORT });
    let mut init = json!({
        "apiVersion": API_VERSION,
        "kind": "InitConfiguration",
        "localAPIEndpoint": local_endpoint,
        "nodeRegistration": registration(config, node),
    });
    let mut files = Vec::new();
    if let Some(Start::Found { first, .. }) = node.start() {
        if *first {
            init["bootstrapTokens"] = json!([{ "token": node.join_token.expose(), "ttl": TOKEN_LIFETIME }]);
            files.extend(spread_dns(config));
        }
        init["patches"] = json!({ "directory": "/etc/keelstack/patches" });
        files.push(File::config("patches/etcd+json.yaml", yaml::document(&initial_cluster(node))));
    } else {
        let mut join = json!({
            "apiVersion": API_VERSION,
            "kind": "JoinConfiguration",
            "discovery": { "bootstrapToken": {
                "apiServerEndpoint": endpoint(config),
                "token": node.join_token.expose(),
                "caCertHashes": [pki.ca_hash()?],
            } },
            "nodeRegistration": registration(config, node),
            "timeouts": { "discovery": "1m", "tlsBootstrap": "2m" },
        });
        if node.master.is_some() {
            join["controlPlane"] = json!({ "localAPIEndpoint": local_endpoint });
            // Its taints and labels come as they do on the founding masters.
            join["skipPhases"] = json!(["control-plane-join/mark-control-plane"]);
        }
        files.push(File::config("join.yaml", yaml::document(&join)).private());
    }
    let mut documents = vec![init, cluster(config, kubernetes, node.version, &node.api_addresses)];
    if node.master.is_some() {
        documents.extend([kubelet(kubernetes), kube_proxy(kubernetes)]);
    }
    files.push(File::config("kubeadm.yaml", yaml::documents(&documents)).private());
    Ok(files)
}

/// What a master adds to its Node as an administrator, because a kubelet may not.
pub(crate) fn master_patch(config: &InstallConfig, node: &Node) -> Value {
    let mut patch = json!({ "metadata": { "labels": { CONTROL_PLANE: "" } } });
    if has_workers(config) {
        patch["metadata"]["labels"]["node.kubernetes.io/exclude-from-external-load-balancers"] = "".into();
    }
    // Older kubeadm needs this for upgrades.
    if node.version.minor < 34 {
        patch["metadata"]["annotations"] = json!({ "kubeadm.alpha.kubernetes.io/cri-socket": CRI_SOCKET });
    }
    patch
}

/// A patch, since the uploaded ClusterConfiguration must not name the founders. The last flag of a name wins.
fn initial_cluster(node: &Node) -> Value {
    let mut members: Vec<_> = node.peers().cloned().chain([(node.name.clone(), node.address())]).collect();
    members.sort();
    let urls = members.iter().map(|(name, ip)| format!("{name}=https://{}", SocketAddr::new(*ip, ETCD_PEER_PORT)));
    let flag = format!("--initial-cluster={}", join(urls, ","));
    json!([{ "op": "add", "path": "/spec/containers/0/command/-", "value": flag }])
}

/// kubeadm only prefers to keep the two CoreDNS pods apart, so both would land on the first node to be Ready.
fn spread_dns(config: &InstallConfig) -> Option<File> {
    let open_nodes: u32 = config.pools().filter(|pool| pool.taints.is_empty()).map(|pool| pool.replicas).sum();
    let pods = json!({ "matchLabels": { "k8s-app": "kube-dns" } });
    let apart = json!({ "labelSelector": pods, "topologyKey": "kubernetes.io/hostname" });
    let affinity = json!({ "podAntiAffinity": { "requiredDuringSchedulingIgnoredDuringExecution": [apart] } });
    let patch = json!({ "spec": { "template": { "spec": { "affinity": affinity } } } });
    (open_nodes > 1).then(|| File::config("patches/corednsdeployment+merge.yaml", yaml::document(&patch)))
}

fn registration(config: &InstallConfig, node: &Node) -> Value {
    let labels = node.pool.labels.iter().filter(|(key, _)| kubelet_may_set(key));
    let reserved = (node.master.is_some() && has_workers(config)).then(|| format!("{CONTROL_PLANE}:NoSchedule"));
    let flags = [
        ("hostname-override", node.name.clone()),
        ("node-ip", join(&node.addresses, ",")),
        ("node-labels", join(labels.map(|(key, value)| format!("{key}={value}")), ",")),
        ("register-with-taints", join(node.pool.taints.iter().map(ToString::to_string).chain(reserved), ",")),
        ("cloud-provider", if config.platform.cloud_provider { "external".to_owned() } else { String::new() }),
    ];
    let flags: Vec<Value> =
        flags.iter().filter(|(_, value)| !value.is_empty()).map(|(name, value)| flag(name, value)).collect();
    // The taints are in the flag, so that no pod gets in before them.
    json!({ "name": node.name, "criSocket": CRI_SOCKET, "taints": [], "kubeletExtraArgs": flags })
}

pub(crate) fn cluster(config: &InstallConfig, kubernetes: &Kubernetes, version: Version, api: &[IpAddr]) -> Value {
    let networking = &config.networking;
    let mut cluster = json!({
        "apiVersion": API_VERSION,
        "kind": "ClusterConfiguration",
        "clusterName": config.name,
        "kubernetesVersion": format!("v{version}"),
        "controlPlaneEndpoint": endpoint(config),
        "encryptionAlgorithm": "ECDSA-P256",
        "imageRepository": kubernetes.image_repository.as_deref().unwrap_or(crate::releases::UPSTREAM_REGISTRY),
        "networking": {
            "serviceSubnet": join(&networking.service, ","),
            "podSubnet": join(networking.cluster.iter().map(|pods| pods.cidr), ","),
        },
    });
    merge(&mut cluster, &kubernetes.patches.kubeadm);

    // A merge patch replaces a whole list, so what the cluster depends on is added after it.
    let names = ["api", "api-int"].map(|host| format!("{host}.{}", config.cluster_domain()));
    let addresses = config.platform.api_vips.iter().chain(api).map(ToString::to_string);
    extend(&mut cluster, "apiServer", "certSANs", names.into_iter().chain(addresses).map(Value::from));
    let masks = networking.cluster.iter().map(|pods| {
        let family = if pods.cidr.addr().is_ipv4() { "ipv4" } else { "ipv6" };
        flag(&format!("node-cidr-mask-size-{family}"), &pods.host_prefix.to_string())
    });
    let external = config.platform.cloud_provider.then(|| flag("cloud-provider", "external"));
    // At its default of 20 calls a second, it needs six seconds to log its controllers in, and no pod starts before.
    let pace = [flag("kube-api-qps", "100"), flag("kube-api-burst", "200")];
    let flags = masks.chain([flag("flex-volume-plugin-dir", VOLUME_PLUGINS)]).chain(pace).chain(external);
    extend(&mut cluster, "controllerManager", "extraArgs", flags);
    cluster
}

fn kubelet(kubernetes: &Kubernetes) -> Value {
    let mut kubelet = json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "resolvConf": "/etc/keelstack/resolv.conf",
        "serializeImagePulls": false,
        "failSwapOn": false,
        "volumePluginDir": VOLUME_PLUGINS,
    });
    merge(&mut kubelet, &kubernetes.patches.kubelet);
    kubelet
}

fn kube_proxy(kubernetes: &Kubernetes) -> Value {
    let mut proxy = json!({ "apiVersion": "kubeproxy.config.k8s.io/v1alpha1", "kind": "KubeProxyConfiguration" });
    merge(&mut proxy, &kubernetes.patches.kube_proxy);
    proxy
}

fn flag(name: &str, value: &str) -> Value {
    json!({ "name": name, "value": value })
}

/// Adds to a list those items that it lacks, comparing flags by name. A value of the wrong type is kubeadm's to report.
fn extend(cluster: &mut Value, section: &str, field: &str, items: impl Iterator<Item = Value>) {
    if !(cluster[section].is_object() || cluster[section].is_null()) {
        return;
    }
    let list = &mut cluster[section][field];
    if list.is_null() {
        *list = json!([]);
    }
    let Some(list) = list.as_array_mut() else { return };
    for item in items {
        if list.iter().all(|other| other.get("name").unwrap_or(other) != item.get("name").unwrap_or(&item)) {
            list.push(item);
        }
    }
}

/// A JSON merge patch (RFC 7386).
fn merge(target: &mut Value, patch: &Map<String, Value>) {
    let mut fields = if let Value::Object(fields) = target.take() { fields } else { Map::new() };
    for (key, value) in patch {
        match value {
            Value::Null => drop(fields.shift_remove(key)),
            Value::Object(patch) => merge(fields.entry(key).or_insert(Value::Null), patch),
            other => drop(fields.insert(key.clone(), other.clone())),
        }
    }
    *target = fields.into();
}
