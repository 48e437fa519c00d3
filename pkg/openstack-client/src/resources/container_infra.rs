//! Magnum.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::{Kind, Resource, Service};

record! {
    ClusterTemplate {
        uuid: String,
        name: String,
        project_id: String,
        /// Separated by commas.
        tags: String,
        /// Every other field.
        #[serde(flatten)]
        settings: BTreeMap<String, Value>,
    }
}

record! {
    MagnumCluster {
        uuid: String,
        name: String,
        cluster_template_id: String,
    }
}

macro_rules! by_uuid {
    ($type:ty, $noun:literal, $collection:literal) => {
        impl Resource for $type {
            const KIND: Kind = Kind::new(Service::ContainerInfra, $noun, $collection, "", $collection);

            fn id(&self) -> &str {
                &self.uuid
            }

            fn name(&self) -> &str {
                &self.name
            }
        }
    };
}

by_uuid!(ClusterTemplate, "cluster template", "clustertemplates");
by_uuid!(MagnumCluster, "Magnum cluster", "clusters");
