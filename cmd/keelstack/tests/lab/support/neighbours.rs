//! Other people's things in a test's project, some of which a cluster may borrow.

use serde_json::{Value, json};

use super::{Api, Listing, Project, Proxy, eventually, listing::id, text};

/// A routed network with a server and its floating IP, a spare floating IP, and one of each other kind.
pub struct Neighbours {
    pub network: String,
    pub subnet: String,
    pub router: String,
    pub spare_floating_ip: Value,
    pub listing: Listing,
}

impl Neighbours {
    pub fn move_into(project: &Project) -> Self {
        let neutron = |path, fields| project.create(Api::Network, path, &fields);
        let external = project.id_of(Api::Network, "networks", "external");
        let (network, subnet) = project.network(&json!({"name": "theirs"}), "192.168.10.0/24");
        let router = neutron("routers", json!({"name": "theirs", "external_gateway_info": {"network_id": external}}));
        project.put(Api::Network, &format!("routers/{router}/add_router_interface"), &json!({"subnet_id": subnet}));
        let group = neutron("security-groups", json!({"name": "theirs"}));
        let port = neutron("ports", json!({"name": "theirs", "network_id": network, "security_groups": [group]}));
        neutron("trunks", json!({"name": "theirs", "port_id": port}));
        neutron("floatingips", json!({"floating_network_id": external, "port_id": port}));
        let spare = neutron("floatingips", json!({"floating_network_id": external}));
        project.create(Api::Compute, "os-server-groups", &json!({"name": "theirs", "policy": "affinity"}));
        project.create(Api::Volume, "volumes", &json!({"name": "theirs", "size": 1}));
        project.image("theirs");
        project.server(&json!({"name": "theirs", "networks": [{"port": port}]}));
        let spare_floating_ip = project.get(Api::Network, &format!("floatingips/{spare}"))["floatingip"].take();
        Self { network, subnet, router, spare_floating_ip, listing: project.listing() }
    }

    /// A config patch that puts a cluster on their network, with the spare floating IP for its API.
    pub fn lend(&self) -> String {
        let openstack = json!({
            "controlPlanePort": {"fixedIPs": [{"subnet": {"id": self.subnet}}]},
            "apiVIPs": ["192.168.10.5"],
            "apiFloatingIP": self.spare_floating_ip["floating_ip_address"],
            "ingressFloatingIP": null,
        });
        let networking = json!({"machineNetwork": [{"cidr": "192.168.10.0/24"}]});
        json!({"networking": networking, "platform": {"openstack": openstack}}).to_string()
    }

    /// No write went to anything of theirs, except to attach or detach the spare floating IP.
    #[track_caller]
    pub fn assert_untouched(&self, proxy: &Proxy) {
        let spare = text(&self.spare_floating_ip["id"]);
        for write in proxy.writes().iter().filter(|write| !write.is("PUT", spare)) {
            assert!(!self.listing.items().any(|(_, item)| write.path.contains(id(item))), "{write:?} is not ours");
        }
    }

    /// The project is exactly as it was when they had it to themselves.
    #[track_caller]
    pub fn assert_alone(&self, project: &Project) {
        let now = project.listing();
        let (left, lost) = (now.beyond(&self.listing), self.listing.beyond(&now));
        assert!(left.is_empty() && lost.is_empty(), "left behind: {left:#?}\nlost or changed: {lost:#?}");
    }
}

impl Project {
    /// A network with these fields, and its subnet, whose first nine addresses are not handed out. Gives both IDs.
    pub fn network(&self, fields: &Value, cidr: &str) -> (String, String) {
        let network = self.create(Api::Network, "networks", fields);
        let host = |number: &str| cidr.replace("0/24", number);
        let pools = json!([{"start": host("10"), "end": host("200")}]);
        let subnet = json!({
            "name": fields["name"], "network_id": network, "ip_version": 4, "cidr": cidr, "allocation_pools": pools,
        });
        let subnet = self.create(Api::Network, "subnets", &subnet);
        (network, subnet)
    }

    /// An active image that boots nothing. Gives its ID.
    pub fn image(&self, name: &str) -> String {
        let id =
            self.create(Api::Image, "images", &json!({"name": name, "disk_format": "raw", "container_format": "bare"}));
        let upload = self.request(Api::Image, reqwest::Method::PUT, &format!("images/{id}/file"));
        upload
            .header("content-type", "application/octet-stream")
            .body("disk")
            .send()
            .unwrap()
            .error_for_status()
            .unwrap();
        id
    }

    /// An ACTIVE server on the image `blank`, with these fields. Gives its ID.
    pub fn server(&self, fields: &Value) -> String {
        let mut server = json!({
            "flavorRef": self.id_of(Api::Compute, "flavors", "m1.tiny"),
            "imageRef": self.id_of(Api::Image, "images", "blank"),
            "networks": "none",
        });
        super::merge(&mut server, fields);
        let id = self.create(Api::Compute, "servers", &server);
        eventually("a server", || self.get(Api::Compute, &format!("servers/{id}"))["server"]["status"] == "ACTIVE");
        id
    }
}
