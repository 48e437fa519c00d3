//! `metadata.json`: all that is needed to find a cluster's resources again.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::Problem;

const FILE_NAME: &str = "metadata.json";
/// Kubernetes' alphabet for generated names. It has no vowels, so it spells no words.
const SUFFIX_ALPHABET: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";
const SUFFIX_LENGTH: usize = 5;
const MAX_STEM_LENGTH: usize = 21;

/// The prefix of every resource name of one cluster, and the value of its ownership tag.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct InfraId(String);

impl InfraId {
    /// The length of the longest generated ID.
    pub const MAX_LENGTH: usize = MAX_STEM_LENGTH + 1 + SUFFIX_LENGTH;

    /// The start of the cluster's name and five random characters.
    pub fn generate(cluster_name: &str) -> Self {
        let words: Vec<&str> =
            cluster_name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
        let mut stem = if words.is_empty() { "cluster".to_owned() } else { words.join("-") };
        stem.truncate(MAX_STEM_LENGTH);
        let suffix: String =
            (0..SUFFIX_LENGTH).map(|_| char::from(SUFFIX_ALPHABET[fastrand::usize(..SUFFIX_ALPHABET.len())])).collect();
        Self(format!("{}-{suffix}", stem.trim_end_matches('-')))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for InfraId {
    type Err = String;

    /// Insists on the random suffix: a bare cluster name would be a prefix of other clusters' resources.
    fn from_str(text: &str) -> Result<Self, String> {
        let is_word = |word: &str| !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_alphanumeric());
        let has_suffix = text.rsplit_once('-').is_some_and(|(_, suffix)| suffix.len() == SUFFIX_LENGTH);
        if has_suffix && text.len() <= Self::MAX_LENGTH && text.split('-').all(is_word) {
            return Ok(Self(text.to_owned()));
        }
        Err(format!(
            "'{}' is not an infra ID, which is the cluster's name, a dash and five letters or digits, \
             such as demo-x7k2p",
            text.escape_debug()
        ))
    }
}

impl TryFrom<String> for InfraId {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl fmt::Display for InfraId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// A cluster's identity. A file written by hand for recovery has only the infra ID.
#[derive(Clone, Debug, PartialEq)]
pub struct Metadata {
    pub cluster_name: Option<String>,
    pub cluster_id: Option<String>,
    pub infra_id: InfraId,
    /// An entry of `clouds.yaml`, or the URI of a libvirt daemon, which is then the project's ID too.
    pub cloud: Option<String>,
    pub project_id: Option<String>,
    pub regions: Vec<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(expecting = "an object with infraID")]
struct File {
    #[serde(rename = "clusterName", skip_serializing_if = "Option::is_none")]
    cluster_name: Option<String>,
    #[serde(rename = "clusterID", skip_serializing_if = "Option::is_none")]
    cluster_id: Option<String>,
    #[serde(rename = "infraID")]
    infra_id: InfraId,
    #[serde(skip_serializing_if = "Option::is_none")]
    openstack: Option<OpenStackSection>,
    #[serde(skip_serializing_if = "Option::is_none")]
    libvirt: Option<LibvirtSection>,
    #[serde(rename = "featureSet")]
    feature_set: Option<String>,
    #[serde(rename = "customFeatureSet")]
    custom_feature_set: Option<serde_json::Value>,
}

#[derive(Serialize, Deserialize)]
#[serde(expecting = "an object with uri")]
struct LibvirtSection {
    uri: String,
}

/// Whether the name of a cloud is the URI of a libvirt daemon.
pub fn is_libvirt(cloud: &str) -> bool {
    cloud.contains("://")
}

#[derive(Serialize, Deserialize)]
#[serde(expecting = "an object with identifier")]
struct OpenStackSection {
    #[serde(skip_serializing_if = "Option::is_none")]
    cloud: Option<String>,
    identifier: Option<Identifier>,
    #[serde(rename = "projectID", skip_serializing_if = "Option::is_none")]
    project_id: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    regions: Vec<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(expecting = "an object with openshiftClusterID")]
struct Identifier {
    #[serde(rename = "openshiftClusterID")]
    infra_id: InfraId,
}

impl Metadata {
    /// A new identity, not yet tied to a cloud.
    pub fn new(cluster_name: &str) -> Self {
        Self {
            cluster_name: Some(cluster_name.to_owned()),
            cluster_id: Some(uuid::Uuid::new_v4().to_string()),
            ..Self::bare(InfraId::generate(cluster_name))
        }
    }

    /// A cluster of which only the ID is known.
    pub fn bare(infra_id: InfraId) -> Self {
        Self { cluster_name: None, cluster_id: None, infra_id, cloud: None, project_id: None, regions: Vec::new() }
    }

    /// Reads our own files and those of `openshift-install`.
    pub fn parse(bytes: &[u8]) -> Result<Self, Problem> {
        let problem = |message: String| Problem::new(FILE_NAME, message);
        let (text, ..) = encoding_rs::UTF_8.decode(bytes);
        let file: File = serde_json::from_str(&text).map_err(|error| problem(error.to_string()))?;
        let libvirt = file.libvirt.filter(|section| is_libvirt(&section.uri)).map(|LibvirtSection { uri }| {
            OpenStackSection { cloud: Some(uri.clone()), identifier: None, project_id: Some(uri), regions: Vec::new() }
        });
        let openstack = file
            .openstack
            .or(libvirt)
            .ok_or_else(|| problem("it has no section for OpenStack or libvirt, so the cluster is elsewhere".into()))?;
        if let Some(tagged) = openstack.identifier.filter(|identifier| identifier.infra_id != file.infra_id) {
            return Err(problem(format!(
                "infraID is {} but openstack.identifier.openshiftClusterID is {}; both must name the same cluster",
                file.infra_id, tagged.infra_id
            )));
        }
        let filled = |text: Option<String>| text.filter(|text| !text.is_empty());
        Ok(Self {
            cluster_name: filled(file.cluster_name),
            cluster_id: filled(file.cluster_id),
            infra_id: file.infra_id,
            cloud: filled(openstack.cloud),
            project_id: filled(openstack.project_id),
            regions: openstack.regions,
        })
    }

    /// One line, in the shape that `openshift-install` writes.
    pub fn to_json(&self) -> String {
        let libvirt = self.cloud.clone().filter(|cloud| is_libvirt(cloud)).map(|uri| LibvirtSection { uri });
        let file = File {
            cluster_name: self.cluster_name.clone(),
            cluster_id: self.cluster_id.clone(),
            infra_id: self.infra_id.clone(),
            openstack: libvirt.is_none().then(|| OpenStackSection {
                cloud: self.cloud.clone(),
                identifier: Some(Identifier { infra_id: self.infra_id.clone() }),
                project_id: self.project_id.clone(),
                regions: self.regions.clone(),
            }),
            libvirt,
            feature_set: Some(String::new()),
            custom_feature_set: None,
        };
        serde_json::to_string(&file).expect("strings always serialize") + "\n"
    }
}
