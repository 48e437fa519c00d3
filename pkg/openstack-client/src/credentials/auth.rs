//! Who logs in, with what proof, and to which project.

use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};

use super::settings::Settings;
use crate::Error;

pub(super) const KEYSTONE_V2: &str = "Keystone v2 is not supported; use the cloud's v3 auth_url, with identity_api_version 3, \
     user_domain_name and project_domain_name, as a new clouds.yaml from its dashboard has them";

/// The `Value`s are Keystone's references to a user, credential or scope, and hold no secret.
#[derive(Clone, Debug)]
pub(super) enum Auth {
    Password { user: Value, password: Option<SecretString>, scope: Option<Value> },
    Token { token: SecretString, scope: Option<Value> },
    ApplicationCredential { credential: Value, secret: SecretString },
}

impl Auth {
    pub(super) fn read(settings: &Settings) -> Result<Self, Error> {
        let secret = |key: &str| settings.get(key).map(SecretString::from);
        let required = |key: &str| secret(key).ok_or_else(|| settings.problem(&format!("auth.{key} is missing")));
        let implied = if settings.get("password").is_some() {
            "password"
        } else if settings.get("application_credential_secret").is_some() {
            "v3applicationcredential"
        } else if settings.get("token").is_some() {
            "token"
        } else {
            "password"
        };
        match settings.get("auth_type").unwrap_or(implied).to_lowercase().as_str() {
            "password" | "v3password" => {
                Ok(Self::Password { user: user(settings)?, password: secret("password"), scope: scope(settings)? })
            }
            "token" | "v3token" => Ok(Self::Token { token: required("token")?, scope: scope(settings)? }),
            "v3applicationcredential" => Ok(Self::ApplicationCredential {
                credential: application_credential(settings)?,
                secret: required("application_credential_secret")?,
            }),
            "v2password" | "v2token" => Err(settings.problem(KEYSTONE_V2)),
            "v1password" => Err(settings.problem(
                "Swauth (v1password) logs in to Swift alone; use a Keystone v3 password or an application credential",
            )),
            other => Err(settings.problem(&format!(
                "auth_type {other} is not supported, nor is any federated or multi-factor login; use an application \
                 credential (`openstack application credential create`), or a token (`openstack token issue`) with \
                 auth_type token"
            ))),
        }
    }

    /// The body that asks Keystone for a token, or `None` while the password is missing.
    pub(super) fn request(&self, project_id: Option<&str>) -> Option<Value> {
        let (method, proof, scope) = match self {
            Self::Password { user, password, scope } => {
                let mut user = user.clone();
                user["password"] = password.as_ref()?.expose_secret().into();
                ("password", json!({ "user": user }), Some(scope))
            }
            Self::Token { token, scope } => ("token", json!({"id": token.expose_secret()}), Some(scope)),
            Self::ApplicationCredential { credential, secret } => {
                let mut credential = credential.clone();
                credential["secret"] = secret.expose_secret().into();
                ("application_credential", credential, None)
            }
        };
        let mut auth = json!({"identity": {"methods": [method], method: proof}});
        let session_project = || project_id.map(|id| json!({"project": {"id": id}}));
        if let Some(scope) = scope.and_then(|scope| scope.clone().or_else(session_project)) {
            auth["scope"] = scope;
        }
        Some(json!({ "auth": auth }))
    }

    pub(super) fn secret(&self) -> Option<&SecretString> {
        match self {
            Self::Password { password, .. } => password.as_ref(),
            Self::Token { token: secret, .. } | Self::ApplicationCredential { secret, .. } => Some(secret),
        }
    }
}

fn application_credential(settings: &Settings) -> Result<Value, Error> {
    match (settings.get("application_credential_id"), settings.get("application_credential_name")) {
        (Some(id), _) => Ok(json!({ "id": id })),
        (None, Some(name)) => Ok(json!({"name": name, "user": user(settings)?})),
        (None, None) => Err(settings.problem("auth.application_credential_id is missing")),
    }
}

fn user(settings: &Settings) -> Result<Value, Error> {
    match (settings.get("user_id"), settings.get("username")) {
        (Some(id), _) => Ok(json!({ "id": id })),
        (None, Some(name)) => Ok(json!({"name": name, "domain": domain(settings, "user_")})),
        (None, None) => Err(settings.problem("auth.username is missing")),
    }
}

/// `None` leaves the choice to Keystone: the user's default project.
fn scope(settings: &Settings) -> Result<Option<Value>, Error> {
    if let Some(id) = settings.get("trust_id") {
        return Ok(Some(json!({"OS-TRUST:trust": {"id": id}})));
    }
    match (settings.get("project_id"), settings.get("project_name")) {
        (Some(id), _) => Ok(Some(json!({"project": {"id": id}}))),
        (None, Some(name)) => Ok(Some(json!({"project": {"name": name, "domain": domain(settings, "project_")}}))),
        (None, None) => {
            match ["system_scope", "domain_id", "domain_name"].iter().find(|key| settings.get(key).is_some()) {
                Some(key) => Err(settings.problem(&format!(
                    "auth.{key} without a project cannot own resources; set auth.project_id or auth.project_name"
                ))),
                None => Ok(None),
            }
        }
    }
}

fn domain(settings: &Settings, prefix: &str) -> Value {
    let given = [prefix, ""].into_iter().find_map(|prefix| {
        ["id", "name"].into_iter().find_map(|by| Some(json!({ by: settings.get(&format!("{prefix}domain_{by}"))? })))
    });
    given
        .or_else(|| Some(json!({"name": settings.get("default_domain_name")?})))
        .unwrap_or_else(|| json!({"id": settings.get("default_domain").unwrap_or("default")}))
}
