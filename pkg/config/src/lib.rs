//! install-config.yaml and metadata.json: types, defaults, validation and schema.

mod metadata;
mod problem;
mod types;

pub use metadata::{InfraId, Metadata};
pub use problem::{Problem, Problems};
pub use types::*;
