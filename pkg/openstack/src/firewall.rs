//! Security group rules, from the table in `data/`.

use std::net::IpAddr;

use ipnet::IpNet;
use keelstack_config::{Distribution, InstallConfig, LoadBalancer};
use openstack_client::SecurityGroupRule;
use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Target {
    Master,
    Worker,
    Ingress,
    Bootstrap,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Origin {
    Anywhere,
    Machine,
    Nodes,
    Pods,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    purpose: String,
    protocol: Option<String>,
    ports: Option<(u16, u16)>,
    from: Origin,
    to: Vec<Target>,
    only: Option<Vec<String>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Remote {
    Any,
    Range(IpNet),
    Group(String),
}

/// All that makes two rules the same one to Neutron.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rule {
    pub inbound: bool,
    pub ipv4: bool,
    pub protocol: Option<String>,
    pub ports: Option<(u16, u16)>,
    pub remote: Remote,
}

impl Rule {
    pub fn outbound(ipv4: bool) -> Self {
        Self { inbound: false, ipv4, protocol: None, ports: None, remote: Remote::Any }
    }

    pub fn tcp_from_anywhere(port: u16, ipv4: bool) -> Self {
        Self { inbound: true, ipv4, protocol: Some("tcp".to_owned()), ports: Some((port, port)), remote: Remote::Any }
    }

    pub fn of(rule: &SecurityGroupRule) -> Self {
        let ipv4 = rule.ethertype != "IPv6";
        let remote = match (&rule.remote_group_id, rule.remote_ip_prefix) {
            (Some(group), _) => Remote::Group(group.clone()),
            (None, Some(range)) if range.prefix_len() > 0 => Remote::Range(range.trunc()),
            (None, _) => Remote::Any,
        };
        Self {
            inbound: rule.direction == "ingress",
            ipv4,
            protocol: rule.protocol.as_deref().map(|protocol| spelled(protocol, ipv4)),
            ports: rule.port_range_min.zip(rule.port_range_max),
            remote,
        }
    }

    pub fn fields(&self, group_id: &str, description: &str) -> Value {
        let mut fields = json!({
            "security_group_id": group_id,
            "description": description,
            "direction": if self.inbound { "ingress" } else { "egress" },
            "ethertype": if self.ipv4 { "IPv4" } else { "IPv6" },
            "protocol": self.protocol,
            "port_range_min": self.ports.map(|(first, _)| first),
            "port_range_max": self.ports.map(|(_, last)| last),
        });
        match &self.remote {
            Remote::Any => {}
            Remote::Range(range) => fields["remote_ip_prefix"] = json!(range),
            Remote::Group(id) => fields["remote_group_id"] = json!(id),
        }
        fields
    }
}

/// Neutron keeps a protocol as it was typed, but knows its other spellings for duplicates.
pub fn spelled(protocol: &str, ipv4: bool) -> String {
    let spelling = match protocol {
        "6" => "tcp",
        "17" => "udp",
        "vrrp" => "112",
        "ipip" => "4",
        "esp" => "50",
        "1" | "58" | "icmp" | "icmpv6" | "ipv6-icmp" if !ipv4 => "ipv6-icmp",
        "1" => "icmp",
        other => other,
    };
    spelling.to_owned()
}

/// The rules of a group that serves as `targets`, each with its purpose. `node_groups` are both groups' IDs.
pub fn rules(config: &InstallConfig, targets: &[Target], node_groups: &[String]) -> Vec<(Rule, String)> {
    let table = match config.distribution {
        Distribution::Kubernetes => include_str!("../../../data/firewall.yaml"),
        Distribution::OpenShift => include_str!("../../../data/firewall-openshift.yaml"),
    };
    let table: Vec<Entry> = serde_yaml::from_str(table).expect("a tested table");
    let holds = |condition: &String| {
        *condition == config.networking.network_type.as_str() || (condition == "sshKey" && !config.ssh_keys.is_empty())
    };
    let mut rules = Vec::new();
    for &machine in &config.networking.machine {
        let ipv4 = machine.addr().is_ipv4();
        rules.push((Rule::outbound(ipv4), "all outbound".to_owned()));
        let entries = table.iter().filter(|entry| entry.to.iter().any(|target| targets.contains(target)));
        for entry in entries.filter(|entry| entry.only.as_ref().is_none_or(|only| only.iter().any(holds))) {
            let protocol = entry.protocol.as_deref().map(|protocol| spelled(protocol, ipv4));
            rules.extend(remotes(config, entry.from, machine, node_groups).into_iter().map(|remote| {
                let rule = Rule { inbound: true, ipv4, protocol: protocol.clone(), ports: entry.ports, remote };
                (rule, entry.purpose.clone())
            }));
        }
    }
    rules
}

fn remotes(config: &InstallConfig, origin: Origin, machine: IpNet, node_groups: &[String]) -> Vec<Remote> {
    let in_family = |address: IpAddr| address.is_ipv4() == machine.addr().is_ipv4();
    let platform = &config.platform;
    match origin {
        Origin::Anywhere => vec![Remote::Any],
        Origin::Pods => {
            let ranges = config.networking.cluster.iter().map(|pods| pods.cidr);
            ranges.filter(|range| in_family(range.addr())).map(Remote::Range).collect()
        }
        // Strangers share a borrowed network. OVN leaves address pairs out of remote groups, so VIPs are named.
        Origin::Nodes if platform.control_plane_port.is_some() => {
            let vips = platform.vips().into_iter().filter(|_| platform.load_balancer == LoadBalancer::Keepalived);
            let vips = vips.filter(|vip| in_family(*vip)).map(|vip| Remote::Range(vip.into()));
            node_groups.iter().cloned().map(Remote::Group).chain(vips).collect()
        }
        Origin::Nodes | Origin::Machine => vec![Remote::Range(machine)],
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn master_rules(example: &str, more: &str) -> Vec<Rule> {
        let config = keelstack_config::parse(format!("{example}{more}").as_bytes()).unwrap().config;
        rules(&config, &[Target::Master], &["m".into(), "w".into()]).into_iter().map(|(rule, _)| rule).collect()
    }

    #[test]
    fn only_ping_and_the_api_are_open_to_the_world() {
        for network_type in ["Native", "Calico", "Cilium", "Flannel"] {
            let more = format!("networking: {{networkType: {network_type}}}\n");
            let rules = master_rules(include_str!("../../../docs/examples/lab.yaml"), &more);
            let open = rules.iter().filter(|rule| rule.inbound && rule.remote == Remote::Any);
            let open: Vec<_> = open.map(|rule| (rule.protocol.as_deref(), rule.ports)).collect();
            assert_eq!(open, [(Some("icmp"), None), (Some("tcp"), Some((6443, 6443)))]);
        }
    }

    #[test]
    fn neighbours_on_a_borrowed_network_do_not_count_as_nodes() {
        let rules = master_rules(include_str!("../../../docs/examples/existing-network.yaml"), "");
        let unrestricted = rules.iter().filter(|rule| rule.inbound && rule.protocol.is_none());
        let range = |text: &str| Remote::Range(text.parse().unwrap());
        let groups = ["m", "w"].map(|id| Remote::Group(id.into()));
        let ranges = ["192.168.10.5/32", "192.168.10.7/32", "10.128.0.0/14"].map(range);
        assert_eq!(unrestricted.map(|rule| rule.remote.clone()).collect::<Vec<_>>(), [&groups[..], &ranges].concat());
    }

    #[test]
    fn a_rule_reads_back_as_itself() {
        for rule in master_rules(include_str!("../../../docs/examples/dual-stack.yaml"), "") {
            assert_eq!(Rule::of(&serde_json::from_value(rule.fields("group", "")).unwrap()), rule);
        }
    }
}
