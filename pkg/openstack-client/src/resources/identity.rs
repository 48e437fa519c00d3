//! Keystone.

use secrecy::SecretString;

use crate::{Kind, Service};

resource! {
    ApplicationCredential = Kind::new(
        Service::Identity,
        "application credential",
        "users/{user_id}/application_credentials",
        "application_credential",
        "application_credentials",
    );
    description: String,
    project_id: String,
    /// Only in the reply to its creation.
    #[serde(skip_serializing)]
    secret: Option<SecretString>,
}
