//! Octavia.

use std::net::IpAddr;

use crate::{Kind, Reference, Service};

tagged_resource! {
    LoadBalancer =
        Kind::new(Service::LoadBalancer, "load balancer", "lbaas/loadbalancers", "loadbalancer", "loadbalancers");
    provisioning_status: String,
    operating_status: String,
    provider: String,
    vip_address: Option<IpAddr>,
    vip_port_id: String,
    vip_network_id: String,
    vip_subnet_id: String,
    pools: Vec<Reference>,
    listeners: Vec<Reference>,
}

tagged_resource! {
    Pool = Kind::new(Service::LoadBalancer, "load balancer pool", "lbaas/pools", "pool", "pools");
    provisioning_status: String,
    protocol: String,
    members: Vec<Reference>,
    loadbalancers: Vec<Reference>,
}
