//! Destroying what `openshift-install` makes, rebuilt here from its names and marks.

use serde_json::{Value, json};

use super::smallest;
use crate::support::*;

const DESCRIPTION: &str = "Created By OpenShift Installer";

struct Installer<'a> {
    project: &'a Project,
    id: &'a str,
}

impl Installer<'_> {
    fn tag(&self) -> String {
        format!("openshiftClusterID={}", self.id)
    }

    fn tagged(&self, path: &str, fields: &Value) -> String {
        let id = self.project.create(Api::Network, path, fields);
        self.project.put(Api::Network, &format!("{path}/{id}/tags"), &json!({"tags": [self.tag()]}));
        id
    }

    /// A network, subnet and router of these names. Gives the network's ID.
    fn ground(&self, [network, subnet, router]: [&str; 3]) -> String {
        let network = self.tagged("networks", &json!({"name": network}));
        let subnet = json!({"name": subnet, "network_id": network, "ip_version": 4, "cidr": "10.0.0.0/16"});
        let (subnet, router) = (self.tagged("subnets", &subnet), self.tagged("routers", &json!({"name": router})));
        self.project.put(
            Api::Network,
            &format!("routers/{router}/add_router_interface"),
            &json!({"subnet_id": subnet}),
        );
        network
    }

    fn volume(&self, fields: &Value) -> String {
        let mut volume = json!({"size": 1});
        merge(&mut volume, fields);
        let id = self.project.create(Api::Volume, "volumes", &volume);
        eventually("a volume", || {
            self.project.get(Api::Volume, &format!("volumes/{id}"))["volume"]["status"] == "available"
        });
        id
    }

    fn server_group(&self, role: &str) {
        let group = json!({"name": format!("{}-{role}", self.id), "policy": "soft-anti-affinity"});
        self.project.create(Api::Compute, "os-server-groups", &group);
    }
}

#[test]
fn a_cluster_of_the_terraform_era_goes_and_its_data_only_when_asked() {
    let project = Project::new();
    let (id, cluster) = ("ostest-x7k2p", smallest(&project));
    let installer = Installer { project: &project, id };
    installer.volume(&json!({"name": format!("{id}-my-backup")}));
    let before = project.listing();
    let names = ["openshift", "nodes", "external-router"].map(|suffix| format!("{id}-{suffix}"));
    let network = installer.ground(names.each_ref().map(String::as_str));
    let group = installer.tagged("security-groups", &json!({"name": format!("{id}-master")}));
    let port = json!({"name": format!("{id}-master-0"), "network_id": network, "security_groups": [group]});
    let port = installer.tagged("ports", &port);
    installer.tagged("trunks", &json!({"name": format!("{id}-master-trunk-0"), "port_id": port}));
    let never_tagged = json!({"name": format!("{id}-api-port"), "network_id": network, "description": DESCRIPTION});
    project.create(Api::Network, "ports", &never_tagged);
    // Old clusters' servers have no tag, and a MachineSet can name them anything.
    project.server(&json!({"name": "infra-0", "metadata": {"openshiftClusterID": id}, "networks": [{"port": port}]}));
    installer.server_group("master");
    installer.volume(&json!({"name": format!("{id}-master-1"), "description": DESCRIPTION}));
    let image = project.image(&format!("{id}-rhcos"));
    project.put(Api::Image, &format!("images/{image}/tags/{}", installer.tag()), &Value::Null);
    let claimed = json!({"cinder.csi.openstack.org/cluster": id});
    let volume = installer.volume(&json!({"name": "pvc-1", "metadata": claimed}));
    project.create(Api::Volume, "snapshots", &json!({"name": "snapshot-1", "volume_id": volume, "metadata": claimed}));

    let destroy = ["destroy", "cluster", "--infra-id", id, "--cloud", "lab"];
    cluster.run(&destroy).succeeds().says("pvc-1").says("snapshot-1");
    let left = project.listing().beyond(&before);
    assert!(left.len() == 2 && left[0].contains("snapshot-1") && left[1].contains("pvc-1"), "{left:#?}");
    cluster.run(&[&destroy[..], &["--delete-volumes"]].concat()).succeeds();
    assert_eq!(project.listing(), before);
}

#[test]
fn a_cluster_of_the_cluster_api_era_goes() {
    let project = Project::new();
    let (id, cluster, before) = ("ostest-b4n9q", smallest(&project), project.listing());
    let installer = Installer { project: &project, id };
    let guest = format!("openshift-cluster-api-guests-{id}");
    let network = installer.ground([&format!("k8s-clusterapi-cluster-{guest}"); 3].map(String::as_str));
    let description = format!("Created by cluster-api-provider-openstack cluster {guest}");
    let port = |name: &str| json!({"name": format!("{id}-{name}"), "network_id": network, "description": description});
    project.create(Api::Network, "ports", &port("master-1-0"));
    let networks = json!([{"port": installer.tagged("ports", &port("master-0-0"))}]);
    project.server(&json!({"name": format!("{id}-master-0"), "tags": [installer.tag()], "networks": networks}));
    installer.server_group("worker-az1");
    let machine = format!("{id}-master-1");
    installer.volume(&json!({"name": format!("{machine}-root"), "description": format!("Root volume for {machine}")}));

    cluster.run(&["list", "clusters", "--cloud", "lab"]).succeeds().prints(id);
    cluster.run(&["destroy", "cluster", "--infra-id", id, "--cloud", "lab"]).succeeds();
    assert_eq!(project.listing(), before);
}
