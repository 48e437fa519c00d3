/// Why a file for the nodes cannot be made.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the config has no kubernetes section; only distribution kubernetes has node configs made by keelstack")]
    NotKubernetes,
    #[error("the role config is not usable as {format}: {reason}; correct the file, or delete it to get a new one")]
    RoleConfig { format: keelstack_config::UserDataFormat, reason: String },
    #[error(
        "the user data of {node} is {encoded} bytes in base64, and Nova takes {limit} (before encoding, the role \
         config is {role_config} bytes and the cloud's CA bundle {ca_bundle}); shorten additionalTrustBundle, the \
         cloud's cacert or what was added to the role config",
        limit = crate::USER_DATA_LIMIT
    )]
    TooLarge { node: String, encoded: usize, role_config: usize, ca_bundle: usize },
    #[error(
        "imageDigestSources: containerd cannot take {repository} from {mirror}, because it can only put a prefix \
         before a repository's path; use a mirror that ends in /{path}"
    )]
    RenamingMirror { repository: String, mirror: String, path: String },
    #[error("{0} has no address")]
    NoAddress(String),
    #[error("the cluster's CA in the private state is damaged: {0}")]
    Pki(#[from] rcgen::Error),
}
