//! Each service's resources, as the real one returns them.

use openstack_client::{
    Cloud, Flavor, FloatingIp, Image, LoadBalancer, Method, Network, Pool, Port, Resource, Router, SecurityGroup,
    SecurityGroupRule, Server, ServerGroup, Service, Snapshot, Subnet, Trunk, Volume, VolumeType,
};
use serde_json::{Value, json};

use super::{proxied, wait};
use crate::support::{Api, Proxy, eventually};

fn create<T: Resource>(cloud: &Cloud, fields: Value) -> T {
    wait(cloud.create(fields)).unwrap()
}

fn get<T: Resource>(cloud: &Cloud, id: &str) -> T {
    wait(cloud.get(id)).unwrap().unwrap()
}

fn subnet(cloud: &Cloud) -> Subnet {
    let network: Network = create(cloud, json!({"name": "net"}));
    create(cloud, json!({"network_id": network.id, "ip_version": 4, "cidr": "10.0.0.0/24", "enable_dhcp": false}))
}

/// The links in a page name the real service, so each page that the proxy sees was rebuilt on the catalog's URL.
#[track_caller]
fn assert_pages<T: Resource>(proxy: &Proxy, cloud: &Cloud, filters: &[(&str, &str)]) {
    let ids = || {
        let mut ids: Vec<_> = wait(cloud.list::<T>(filters)).unwrap().iter().map(|item| item.id().to_owned()).collect();
        ids.sort();
        ids
    };
    proxy.reset();
    let whole = ids();
    proxy.reset();
    proxy.shrink_pages(1);
    assert_eq!(ids(), whole, "{}", T::KIND.noun);
    assert!(whole.len() > 1 && proxy.requests().len() >= whole.len(), "{}: {:?}", T::KIND.noun, proxy.requests());
}

#[test]
fn listings_follow_each_services_pages() {
    let (_project, proxy, cloud) = proxied();
    for name in ["a", "b", "c"] {
        create::<Network>(&cloud, json!({ "name": name }));
        create::<Image>(&cloud, json!({ "name": name }));
        create::<Volume>(&cloud, json!({"name": name, "size": 1}));
    }
    assert_pages::<Network>(&proxy, &cloud, &[("project_id", cloud.project_id())]);
    assert_pages::<Image>(&proxy, &cloud, &[("owner", cloud.project_id())]);
    assert_pages::<Volume>(&proxy, &cloud, &[]);
    assert_pages::<VolumeType>(&proxy, &cloud, &[]);
    assert_pages::<Flavor>(&proxy, &cloud, &[]);
}

#[test]
fn a_server_with_all_its_networking_reads_back() {
    let (project, _proxy, cloud) = proxied();
    let subnet = subnet(&cloud);
    let external = wait(cloud.list::<Network>(&[("name", "external")])).unwrap().remove(0);
    assert!(external.external && external.mtu.is_some());
    let router: Router = create(&cloud, json!({"external_gateway_info": {"network_id": external.id}}));
    assert_eq!(router.external_gateway_info.unwrap().network_id, external.id);
    let address: FloatingIp = create(&cloud, json!({"floating_network_id": external.id}));
    assert!(address.floating_ip_address.is_some() && address.port_id.is_none());

    let group: SecurityGroup = create(&cloud, json!({"name": "group"}));
    let rule = |protocol| json!({"security_group_id": group.id, "direction": "ingress", "protocol": protocol, "remote_ip_prefix": subnet.cidr});
    let rules: Vec<SecurityGroupRule> = wait(cloud.create_many(vec![rule("tcp"), rule("112")])).unwrap();
    assert_eq!((rules[1].protocol.as_deref(), rules[1].remote_ip_prefix), (Some("112"), Some(subnet.cidr)));

    let port: Port = create(&cloud, json!({"network_id": subnet.network_id, "security_groups": [group.id]}));
    wait(cloud.set_tags::<Port>(&port.id, &["a=b/c".into()])).unwrap();
    let port: Port =
        wait(cloud.update(&port.id, json!({"allowed_address_pairs": [{"ip_address": "10.1.0.0/16"}]}))).unwrap();
    assert_eq!((port.tags[0].as_str(), port.allowed_address_pairs[0].ip_address.as_str()), ("a=b/c", "10.1.0.0/16"));
    assert_eq!(create::<Trunk>(&cloud, json!({"port_id": port.id})).port_id, port.id);

    let placement: ServerGroup = create(&cloud, json!({"name": "apart", "policy": "soft-anti-affinity"}));
    let fields = json!({
        "name": "one", "tags": ["ours"], "networks": [{"port": port.id}], "os:scheduler_hints": {"group": placement.id},
        "flavorRef": project.id_of(Api::Compute, "flavors", "m1.tiny"), "imageRef": project.id_of(Api::Image, "images", "blank"),
    });
    let id = create::<Server>(&cloud, fields).id;
    let server =
        eventually("the server", || Some(get::<Server>(&cloud, &id)).filter(|server| server.status != "BUILD"));
    assert_eq!((server.status.as_str(), server.tags), ("ACTIVE", vec!["ours".to_owned()]));
    assert!(!server.host_id.is_empty() && server.launched_at.is_some() && server.task_state.is_none());
    assert_eq!(server.addresses["net"][0].addr, port.fixed_ips[0].ip_address);
    assert!(wait(cloud.compute_zones()).unwrap().contains(&server.availability_zone));
    assert_eq!(get::<ServerGroup>(&cloud, &placement.id).members, [id.as_str()]);
    for lines in [None, Some(5)] {
        wait(cloud.console_log(&id, lines)).unwrap();
    }
}

#[test]
fn an_image_takes_bytes_or_a_stream_and_changes() {
    let (_project, _proxy, cloud) = proxied();
    let chunks = futures::stream::iter(["four", "more"].map(Ok::<_, std::io::Error>));
    for data in [reqwest::Body::from("fourmore"), reqwest::Body::wrap_stream(chunks)] {
        let id = create::<Image>(&cloud, json!({"disk_format": "raw", "container_format": "bare", "tags": ["old"]})).id;
        wait(cloud.upload_image(&id, data)).unwrap();
        wait(cloud.set_tags::<Image>(&id, &["new".into()])).unwrap();
        let image: Image = wait(cloud.update(&id, json!({"os_distro": "debian", "a/b": "c"}))).unwrap();
        assert_eq!((image.status.as_str(), image.size, image.tags), ("active", 8, vec!["new".to_owned()]));
        assert_eq!((image.os_distro.as_deref(), &image.properties["a/b"]), (Some("debian"), &json!("c")));
    }
}

#[test]
fn volumes_and_quotas_read_back() {
    let (project, _proxy, cloud) = proxied();
    project.set_quotas(Api::Volume, &json!({"gigabytes": 10, "volumes": -1}));
    project.set_quotas(Api::Compute, &json!({"cores": 7, "ram": -1}));
    project.set_quotas(Api::Network, &json!({"network": 3, "port": -1}));
    create::<Network>(&cloud, json!({}));
    let zone = wait(cloud.volume_zones()).unwrap().remove(0);
    let id = create::<Volume>(&cloud, json!({"size": 2, "availability_zone": zone})).id;
    eventually("the volume", || get::<Volume>(&cloud, &id).status == "available");
    create::<Snapshot>(&cloud, json!({"volume_id": id, "metadata": {"k": "v"}}));
    assert_eq!(wait(cloud.list::<Snapshot>(&[])).unwrap()[0].metadata["k"], "v");

    for (service, limited, free, unlimited) in [
        (Service::Volume, "gigabytes", 6, "volumes"),
        (Service::Compute, "cores", 7, "ram"),
        (Service::Network, "network", 2, "port"),
    ] {
        let quotas = wait(cloud.quotas(service)).unwrap().unwrap();
        assert_eq!((quotas[limited], quotas.get(unlimited)), (free, None), "{service}");
    }
}

#[test]
fn a_load_balancer_is_deleted_with_its_parts() {
    let (project, _proxy, cloud) = proxied();
    project.set_quotas(Api::LoadBalancer, &json!({"load_balancer": 3}));
    let pool = json!({"name": "pool", "protocol": "TCP", "lb_algorithm": "ROUND_ROBIN"});
    let listeners = json!([{"protocol": "TCP", "protocol_port": 6443, "default_pool": pool}]);
    let id = create::<LoadBalancer>(&cloud, json!({"vip_subnet_id": subnet(&cloud).id, "listeners": listeners})).id;
    let active = || {
        eventually("the balancer", || {
            Some(get::<LoadBalancer>(&cloud, &id)).filter(|it| it.provisioning_status == "ACTIVE")
        })
    };
    assert_eq!(get::<Pool>(&cloud, &active().pools[0].id).loadbalancers[0].id, id);
    assert_eq!(wait(cloud.quotas(Service::LoadBalancer)).unwrap().unwrap()["load_balancer"], 2);
    wait(cloud.set_tags::<LoadBalancer>(&id, &["ours".into()])).unwrap();
    assert_eq!(active().tags, ["ours"]);
    wait(cloud.delete::<LoadBalancer>(&id)).unwrap();
    eventually("the balancer to go", || wait(cloud.get::<LoadBalancer>(&id)).unwrap().is_none());
}

#[test]
fn a_container_is_emptied_whatever_the_page_size_and_the_names() {
    let (project, proxy, cloud) = proxied();
    let before = project.listing();
    let put = |path: &[&str]| cloud.call(Service::ObjectStore, Method::PUT, path).json(json!({}));
    wait(put(&["full"]).header("x-container-meta-Owner", "me").done()).unwrap();
    for name in ["plain", "a/b//c", "../up", "100% é?#", "z"] {
        wait(put(&["full", name]).done()).unwrap();
    }
    proxy.shrink_pages(2);
    assert_eq!(wait(cloud.containers()).unwrap(), ["full"]);
    assert_eq!(wait(cloud.container_metadata("full")).unwrap()["owner"], "me");
    assert_ne!(project.listing(), before);
    for _ in 0..2 {
        wait(cloud.delete_container("full")).unwrap();
    }
    assert_eq!(project.listing(), before);
}
