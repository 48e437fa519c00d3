# What keelstack makes for three masters and some workers, as a Terraform user would write it.
terraform {
  required_providers {
    openstack = { source = "terraform-provider-openstack/openstack" }
  }
}

variable "image" { type = string }
variable "workers" { type = number }
variable "user_data" { type = string }
# The very rules that keelstack makes.
variable "rules" {
  type = list(object({ role = string, protocol = string, first = number, last = number, from = string }))
}

provider "openstack" { cloud = "lab" }

locals {
  name  = "bench-terra"
  tags  = ["openshiftClusterID=bench-terra"]
  roles = toset(["master", "worker"])
  vips  = { master = "10.0.0.5", worker = "10.0.0.7" }
  pairs = { master = ["10.0.0.5", "10.0.0.7", "10.128.0.0/14"], worker = ["10.0.0.7", "10.128.0.0/14"] }
  nodes = merge({ for i in range(3) : "master-${i}" => "master" }, { for i in range(var.workers) : "worker-${i}" => "worker" })
}

data "openstack_networking_network_v2" "external" { name = "external" }
data "openstack_images_image_v2" "node" { name = var.image }
data "openstack_compute_flavor_v2" "node" { name = "m1.medium" }

resource "openstack_networking_network_v2" "nodes" {
  name = local.name
  tags = local.tags
}

resource "openstack_networking_subnet_v2" "nodes" {
  network_id = openstack_networking_network_v2.nodes.id
  cidr       = "10.0.0.0/16"
  tags       = local.tags
  allocation_pool {
    start = "10.0.0.10"
    end   = "10.0.255.254"
  }
}

resource "openstack_networking_router_v2" "external" {
  name                = local.name
  external_network_id = data.openstack_networking_network_v2.external.id
  tags                = local.tags
}

resource "openstack_networking_router_interface_v2" "nodes" {
  router_id = openstack_networking_router_v2.external.id
  subnet_id = openstack_networking_subnet_v2.nodes.id
}

resource "openstack_networking_secgroup_v2" "role" {
  for_each = local.roles
  name     = "${local.name}-${each.key}"
  tags     = local.tags
}

resource "openstack_networking_secgroup_rule_v2" "rule" {
  count             = length(var.rules)
  security_group_id = openstack_networking_secgroup_v2.role[var.rules[count.index].role].id
  direction         = "ingress"
  ethertype         = "IPv4"
  protocol          = var.rules[count.index].protocol
  port_range_min    = var.rules[count.index].first
  port_range_max    = var.rules[count.index].last
  remote_ip_prefix  = var.rules[count.index].from
}

resource "openstack_networking_port_v2" "vip" {
  for_each           = local.vips
  network_id         = openstack_networking_network_v2.nodes.id
  security_group_ids = [openstack_networking_secgroup_v2.role[each.key].id]
  tags               = local.tags
  fixed_ip {
    subnet_id  = openstack_networking_subnet_v2.nodes.id
    ip_address = each.value
  }
}

resource "openstack_networking_port_v2" "node" {
  for_each           = local.nodes
  network_id         = openstack_networking_network_v2.nodes.id
  security_group_ids = [openstack_networking_secgroup_v2.role[each.value].id]
  tags               = local.tags
  fixed_ip { subnet_id = openstack_networking_subnet_v2.nodes.id }
  dynamic "allowed_address_pairs" {
    for_each = local.pairs[each.value]
    content { ip_address = allowed_address_pairs.value }
  }
}

resource "openstack_networking_trunk_v2" "node" {
  for_each       = local.nodes
  port_id        = openstack_networking_port_v2.node[each.key].id
  admin_state_up = true
  tags           = local.tags
}

# The second is on a master, not the ingress VIP, since kubeadm is run over SSH.
resource "openstack_networking_floatingip_v2" "public" {
  for_each   = { api = openstack_networking_port_v2.vip["master"].id, ssh = openstack_networking_port_v2.node["master-0"].id }
  pool       = "external"
  port_id    = each.value
  tags       = local.tags
  depends_on = [openstack_networking_router_interface_v2.nodes]
}

resource "openstack_compute_servergroup_v2" "role" {
  for_each = local.roles
  name     = "${local.name}-${each.key}"
  policies = ["soft-anti-affinity"]
}

# Three blocks, as the instances of one cannot wait for each other, and Nova spreads only servers that start in turn.
resource "openstack_compute_instance_v2" "master_0" {
  name         = "master-0"
  image_id     = data.openstack_images_image_v2.node.id
  flavor_id    = data.openstack_compute_flavor_v2.node.id
  user_data    = var.user_data
  config_drive = true
  metadata     = { openshiftClusterID = local.name }
  network { port = openstack_networking_trunk_v2.node["master-0"].port_id }
  scheduler_hints { group = openstack_compute_servergroup_v2.role["master"].id }
}

resource "openstack_compute_instance_v2" "master_1" {
  name         = "master-1"
  image_id     = data.openstack_images_image_v2.node.id
  flavor_id    = data.openstack_compute_flavor_v2.node.id
  user_data    = var.user_data
  config_drive = true
  metadata     = { openshiftClusterID = local.name }
  depends_on   = [openstack_compute_instance_v2.master_0]
  network { port = openstack_networking_trunk_v2.node["master-1"].port_id }
  scheduler_hints { group = openstack_compute_servergroup_v2.role["master"].id }
}

resource "openstack_compute_instance_v2" "master_2" {
  name         = "master-2"
  image_id     = data.openstack_images_image_v2.node.id
  flavor_id    = data.openstack_compute_flavor_v2.node.id
  user_data    = var.user_data
  config_drive = true
  metadata     = { openshiftClusterID = local.name }
  depends_on   = [openstack_compute_instance_v2.master_1]
  network { port = openstack_networking_trunk_v2.node["master-2"].port_id }
  scheduler_hints { group = openstack_compute_servergroup_v2.role["master"].id }
}

resource "openstack_compute_instance_v2" "worker" {
  count        = var.workers
  name         = "worker-${count.index}"
  image_id     = data.openstack_images_image_v2.node.id
  flavor_id    = data.openstack_compute_flavor_v2.node.id
  user_data    = var.user_data
  config_drive = true
  metadata     = { openshiftClusterID = local.name }
  network { port = openstack_networking_trunk_v2.node["worker-${count.index}"].port_id }
  scheduler_hints { group = openstack_compute_servergroup_v2.role["worker"].id }
}

output "public" { value = { for role, ip in openstack_networking_floatingip_v2.public : role => ip.address } }
output "nodes" { value = { for name, port in openstack_networking_port_v2.node : name => port.all_fixed_ips[0] } }
