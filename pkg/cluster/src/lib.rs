//! The platform interface, and talking to a cluster.

mod api;
mod apply;
mod drain;
mod machine;
mod nodes;
mod platform;

pub use api::{Api, ApiError};
pub use apply::parse_manifests;
pub use machine::{Machine, MachineState, Slot};
pub use nodes::KubeNode;
pub use platform::{
    Account, Builder, ClusterSummary, Endpoints, Holdings, Interface, Item, Network, Platform, Replacement, Site,
};
