//! A master and a worker on somebody else's network, with a host as their bastion.

use serde_json::json;

use super::live::Live;
use crate::diagnose::bundle::Bundle;
use crate::support::*;

#[test]
#[ignore = "slow; hack/test --all runs it"]
fn a_cluster_installs_there_and_is_gathered_through_its_bastion_or_a_given_address() {
    let project = Project::for_nodes();
    let neighbours = Neighbours::move_into(&project);
    let live = Live::new(&project, Cluster::new(&project, &neighbours.lend()));
    live.patch(
        "controlPlane: {replicas: 1}
compute: [{name: worker, replicas: 1}]
hosts: [{name: bastion, image: stock, flavor: m1.small, floatingIP: auto, securityGroups: [ssh]}]
platform: {openstack: {securityGroups: [{name: ssh, rules: [{protocol: tcp, ports: 22, cidr: 0.0.0.0/0}]}]}}",
    );
    live.create(&[]);
    live.has_ready_nodes(&["master-0", "worker-0"]);

    let (key, their_address) = (live.ssh_key(), &neighbours.spare_floating_ip);
    let gather = |more: &[&str]| {
        let command = ["gather", "bootstrap", "--skip-analysis", "--key", key.to_str().unwrap()];
        live.run(&[&command, more].concat()).succeeds();
        Bundle::newest(&live.dir()).0.into_keys().collect::<Vec<_>>().join("\n")
    };
    let given = text(&their_address["floating_ip_address"]);
    assert!(gather(&["--master", given]).contains(&format!("control-plane/{given}/journals/kubelet.log")));

    // From here on, the bastion has the only floating IP.
    let detach = json!({"floatingip": {"port_id": null}});
    project.put(Api::Network, &format!("floatingips/{}", text(&their_address["id"])), &detach);
    eventually("the API to be out of reach", || {
        live.kubectl(&["get", "nodes", "--request-timeout=2s"]).code != Some(0)
    });
    let files = gather(&[]);
    for node in ["master-0", "worker-0"] {
        let address = text(&project.listing().one("ports", node)["fixed_ips"][0]["ip_address"]).to_owned();
        assert!(files.contains(&format!("/{address}/journals/kubelet.log")), "{node} is not in {files}");
    }
    live.run(&["destroy", "cluster"]).succeeds();
    neighbours.assert_alone(&project);
}
