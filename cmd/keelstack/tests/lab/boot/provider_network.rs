//! A master and a worker straight on a flat network of the cloud's, with no router, floating IP or DHCP.

use serde_json::json;

use super::{live::Live, web};
use crate::support::*;

/// Outside the range that the network hands out.
const VIPS: [&str; 2] = ["203.0.113.5", "203.0.113.7"];

/// What the admin has given the project, by its path.
struct Grant(Api, String);

impl Drop for Grant {
    fn drop(&mut self) {
        Session::admin().call(self.0, reqwest::Method::DELETE, &self.1, &json!(null));
    }
}

#[test]
#[ignore = "slow; hack/test --all runs it"]
fn a_cluster_installs_there_and_serves_at_its_vips() {
    let (project, admin) = (Project::for_nodes(), Session::admin());
    let policy = json!({"rbac_policy": {
        "object_type": "network",
        "object_id": admin.id_of(Api::Network, "networks", "external"),
        "action": "access_as_shared",
        "target_tenant": project.project_id,
    }});
    let granted = admin.post(Api::Network, "rbac-policies", &policy);
    let _shared = Grant(Api::Network, format!("rbac-policies/{}", text(&granted["rbac_policy"]["id"])));
    let live = Live::new(&project, Cluster::new(&project, ""));
    let [api, ingress] = VIPS;
    live.patch(&format!(
        "controlPlane: {{replicas: 1}}
compute: [{{name: worker, replicas: 1}}]
networking: {{machineNetwork: [{{cidr: 203.0.113.0/24}}]}}
platform:
  openstack:
    controlPlanePort: {{fixedIPs: [{{subnet: {{name: external}}}}]}}
    apiVIPs: [{api}]
    ingressVIPs: [{ingress}]
    externalNetwork: null
    apiFloatingIP: null
    ingressFloatingIP: null"
    ));
    live.run(&["validate"]).succeeds().says("network 'external' is another project's");

    // The lab keeps Neutron's default policy, so a user with the admin's role stands in for a laxer one.
    let name = format!("{}-admin", project.project_id);
    let user = admin.create(Api::Identity, "users", &json!({"name": name, "password": project.password()}));
    let _user = Grant(Api::Identity, format!("users/{user}"));
    let role = admin.id_of(Api::Identity, "roles", "admin");
    admin.put(Api::Identity, &format!("projects/{}/users/{user}/roles/{role}", project.project_id), &json!(null));
    let mut cloud = project.cloud();
    cloud["auth"]["username"] = json!(name);
    live.use_cloud(&cloud);
    web::add_to_manifests(&live);
    live.create(&[]).says(&format!("https://{api}:6443"));
    live.has_ready_nodes(&["master-0", "worker-0"]);
    web::traffic_flows(&live, 2, 1);
    web::ingress_answers(ingress);
    live.destroy_leaves_nothing();
}
