//! A project and user of a test's own.

use std::{ops::Deref, sync::Arc};

use serde_json::{Value, json};

use super::{
    Api, Listing, Session, cleanup,
    gate::{ALL_SLOTS, Turn},
    keeps_failures, merge,
    session::lab_cloud,
    text,
};

const ROLES: [&str; 3] = ["member", "swiftoperator", "load-balancer_member"];

/// Derefs to the [`Session`] of its user. Dropping it removes the project and all that is in it, unless the test
/// failed and `LAB_KEEP` is set.
pub struct Project {
    session: Session,
    cloud: Value,
    _turn: Arc<Turn>,
}

impl Project {
    /// For a test that boots no node.
    pub fn new() -> Self {
        Self::in_turn(Turn::take(1))
    }

    /// For a test that boots nodes. It has the lab to itself until the project is dropped.
    pub fn for_nodes() -> Self {
        Self::in_turn(Turn::take(ALL_SLOTS))
    }

    fn in_turn(turn: Arc<Turn>) -> Self {
        let admin = Session::admin();
        let (name, password) =
            (format!("test-{:012x}", fastrand::u64(..1 << 48)), format!("pw-{:x}", fastrand::u128(..)));
        let project = admin.create(Api::Identity, "projects", &json!({"name": name, "domain_id": "default"}));
        let user =
            admin.create(Api::Identity, "users", &json!({"name": name, "domain_id": "default", "password": password}));
        let roles = admin.get(Api::Identity, "roles");
        for role in roles["roles"].as_array().unwrap().iter().filter(|role| ROLES.contains(&text(&role["name"]))) {
            admin.put(
                Api::Identity,
                &format!("projects/{project}/users/{user}/roles/{}", text(&role["id"])),
                &Value::Null,
            );
        }
        let mut cloud = lab_cloud("lab");
        merge(&mut cloud, &json!({"auth": {"username": name, "password": password, "project_name": name}}));
        Self { session: Session::log_in(&cloud), cloud, _turn: turn }
    }

    /// The project's entry for a clouds.yaml, with a password.
    pub fn cloud(&self) -> Value {
        self.cloud.clone()
    }

    pub fn password(&self) -> &str {
        text(&self.cloud["auth"]["password"])
    }

    /// An entry with a new application credential, which is in the project's listing from now on. Only an
    /// unrestricted one can make further credentials.
    pub fn cloud_with_application_credential(&self, unrestricted: bool) -> Value {
        let fields = json!({"name": format!("test-{:x}", fastrand::u32(..)), "unrestricted": unrestricted});
        let path = format!("users/{}/application_credentials", self.user_id);
        let made =
            &self.post(Api::Identity, &path, &json!({ "application_credential": fields }))["application_credential"];
        json!({
            "auth_type": "v3applicationcredential",
            "region_name": self.cloud["region_name"],
            "auth": {
                "auth_url": self.cloud["auth"]["auth_url"],
                "application_credential_id": made["id"],
                "application_credential_secret": made["secret"],
            },
        })
    }

    /// Sets quotas by the service's own names, such as `{"cores": 4}`.
    pub fn set_quotas(&self, api: Api, limits: &Value) {
        let (path, key) = match api {
            Api::Compute | Api::Volume => ("os-quota-sets", "quota_set"),
            Api::Network => ("quotas", "quota"),
            Api::LoadBalancer => ("lbaas/quotas", "quota"),
            _ => panic!("{api:?} has no quotas"),
        };
        Session::admin().put(api, &format!("{path}/{}", self.project_id), &json!({ key: limits }));
    }

    /// Everything that the project has now.
    pub fn listing(&self) -> Listing {
        Listing::of_project(self)
    }
}

impl Deref for Project {
    type Target = Session;

    fn deref(&self) -> &Session {
        &self.session
    }
}

impl Drop for Project {
    fn drop(&mut self) {
        if keeps_failures() {
            return;
        }
        // On a thread of its own, since a second panic on a failing test's thread would abort all the tests.
        let removed = std::thread::scope(|scope| scope.spawn(|| cleanup::remove(&Session::log_in(&self.cloud))).join());
        assert!(removed.is_ok() || std::thread::panicking(), "project {} could not be removed", self.project_id);
    }
}
