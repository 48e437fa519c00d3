//! What is refused before any write.

use serde_json::json;

use super::CREATE;
use crate::support::*;

#[test]
fn all_that_the_cloud_lacks_is_named_at_once() {
    let (project, proxy) = (Project::new(), Proxy::start());
    let nothing = "11111111-1111-4111-8111-111111111111";
    let pool = json!({
        "type": "m1.tiny",
        "zones": ["az9"],
        "rootVolume": {"size": 30, "types": ["fats"], "zones": ["far"]},
        "additionalNetworkIDs": [nothing],
        "additionalSecurityGroupIDs": [nothing],
    });
    let openstack = json!({
        "externalNetwork": "extrenal",
        "apiFloatingIP": "203.0.113.254",
        "ingressFloatingIP": null,
        "controlPlanePort": {"fixedIPs": [{"subnet": {"name": "nowhere"}}]},
        "loadBalancer": {"type": "Octavia"},
    });
    let patch = json!({"controlPlane": {"platform": {"openstack": pool}}, "platform": {"openstack": openstack}});
    let cluster = Cluster::blank(&project, &patch.to_string()).through(&proxy);
    proxy.hide_service(Api::LoadBalancer);
    proxy.hide_extension("trunk");

    let mut refusal = cluster.run(CREATE).exits(3);
    for expected in [
        "controlPlane.platform.openstack.type: flavor 'm1.tiny' has 1 vCPU",
        "controlPlane.platform.openstack.zones: the cloud has no available zone 'az9'; it has az1, az2",
        "rootVolume.types: the cloud has no volume type 'fats'; it has fast",
        "rootVolume.zones: the cloud has no available volume zone 'far'",
        "additionalNetworkIDs: the cloud has no network 1111",
        "additionalSecurityGroupIDs: the cloud has no security group 1111",
        "externalNetwork: the cloud has no external network 'extrenal'; it has external",
        "apiFloatingIP: the project has no floating IP 203.0.113.254",
        "controlPlanePort: the cloud has no subnet 'nowhere'",
        "loadBalancer.type: is Octavia, which this cloud does not have",
        "trunkSupport: needs Neutron's 'trunk' extension",
    ] {
        refusal = refusal.says(expected);
    }
    assert_eq!(proxy.writes().len(), 0);
}

#[test]
fn a_quota_that_is_too_small_says_what_is_needed_and_free() {
    let (project, proxy) = (Project::new(), Proxy::start());
    project.set_quotas(Api::Compute, &json!({"instances": 4, "server_group_members": 2}));
    project.set_quotas(Api::Network, &json!({"floatingip": 1, "trunk": 5}));
    project.set_quotas(Api::Volume, &json!({"gigabytes": 100}));
    let volumes = "platform: {openstack: {defaultMachinePlatform: {rootVolume: {size: 30}}}}";
    let cluster = Cluster::blank(&project, volumes).through(&proxy);

    (cluster.run(CREATE).exits(3))
        .says("quota 'instances': this needs 5 more, and the project has 4 free")
        .says("quota 'floatingip': this needs 2 more, and the project has 1 free")
        .says("quota 'gigabytes': this needs 150 more, and the project has 100 free")
        .says("controlPlane.replicas: is 3, but quota 'server_group_members' allows 2")
        .never_shows("quota 'trunk'");
    assert_eq!(proxy.writes().len(), 0);
}

#[test]
fn a_borrowed_network_must_have_the_configured_range_and_free_vips() {
    let project = Project::new();
    let (network, subnet) = project.network(&json!({"name": "team"}), "192.168.10.0/24");
    let fixed_ips = json!([{"ip_address": "192.168.10.5"}]);
    project.create(Api::Network, "ports", &json!({"name": "printer", "network_id": network, "fixed_ips": fixed_ips}));
    let cluster = Cluster::blank(&project, &format!("platform: {{openstack: {{machinesSubnet: {subnet}}}}}"));
    cluster.run(&["validate"]).exits(3).says("subnet 'team' is 192.168.10.0/24, so networking.machineNetwork must");

    cluster.patch("networking: {machineNetwork: [{cidr: 192.168.10.0/24}]}");
    (cluster.run(&["validate"]).exits(3))
        .says("apiVIPs: 192.168.10.5 is in use, by port printer")
        .says("network 'team' has no router, and a floating IP needs one");
}

#[test]
fn a_restricted_credential_cannot_give_a_cluster_its_own() {
    let project = Project::new();
    let cluster = Cluster::blank(&project, "platform: {openstack: {cloudProvider: true}}");
    cluster.use_cloud(&project.cloud_with_application_credential(false));
    cluster.run(&["validate"]).exits(3).says("cloudProvider: needs an application credential for the cluster");
    cluster.use_cloud(&project.cloud_with_application_credential(true));
    cluster.run(&["validate"]).succeeds();
}
