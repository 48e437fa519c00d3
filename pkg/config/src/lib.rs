//! install-config.yaml and metadata.json: types, defaults, validation and schema.
//!
//! [`parse`] has three steps: `yaml` reads a tree, `conform` fits it to the schema of the types in `file`, and
//! `validate` turns those into the types that the rest of the program uses.

#[macro_use]
mod keywords;

mod conform;
mod effective;
mod file;
mod metadata;
mod problem;
mod schema;
mod syntax;
mod types;
mod validate;
mod yaml;

pub use metadata::{InfraId, Metadata, is_libvirt};
pub use problem::{Problem, Problems};
pub use schema::{explain, json_schema, reference_markdown};
pub use syntax::{check_base_domain, check_cluster_name, check_ssh_key};
pub use types::*;
pub use yaml::MAX_FILE_BYTES;

/// The Kubernetes API's, on the masters and on whatever stands before them.
pub const API_PORT: u16 = 6443;
const FILE_NAME: &str = "install-config.yaml";

/// A config without mistakes, and what its author should still know.
#[derive(Clone, Debug, PartialEq)]
pub struct Parsed {
    pub config: InstallConfig,
    pub warnings: Vec<Problem>,
}

/// A config with mistakes. A warning, such as one about an unknown key, often explains them.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{problems}")]
pub struct Rejected {
    pub problems: Problems,
    pub warnings: Vec<Problem>,
}

impl From<Problem> for Rejected {
    fn from(problem: Problem) -> Self {
        Self { problems: problem.into(), warnings: Vec::new() }
    }
}

/// Reads an `install-config.yaml`, or lists all that is wrong with it.
pub fn parse(bytes: &[u8]) -> Result<Parsed, Rejected> {
    let yaml::Node::Map(entries) = yaml::read(bytes).map_err(|message| Problem::new(FILE_NAME, message))? else {
        return Err(Problem::new(FILE_NAME, "must be a mapping of 'key: value' lines, such as 'apiVersion: v1'").into());
    };
    let mut report = problem::Report::default();
    let mut file = conform::conform(&entries, &mut report);
    validate::fill_defaults(&mut file);
    match validate::validate(&file, &mut report) {
        Some(config) if report.errors.is_empty() => Ok(Parsed { config, warnings: report.warnings }),
        _ => Err(Rejected { problems: Problems(report.errors), warnings: report.warnings }),
    }
}
