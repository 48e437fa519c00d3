//! Removes a test's project and whatever the test left in it.

use reqwest::Method;
use serde_json::{Value, json};

use super::{
    Api, Listing, Session, eventually,
    listing::{KINDS, id, list},
    text,
};

pub(super) fn remove(session: &Session) {
    let project = &session.project_id;
    let found = Listing::of_project(session);
    // Rules go with their groups.
    for (kind, api, collection, _) in KINDS.into_iter().filter(|(kind, ..)| *kind != "security_group_rules") {
        let mut left: Vec<_> = found.of(kind).into_iter().cloned().collect();
        eventually(&format!("the {kind} of project {project} to go"), || {
            std::thread::scope(|scope| {
                for item in &left {
                    scope.spawn(move || try_to_delete(session, api, collection, item));
                }
            });
            if !left.is_empty() {
                let now = list(session, kind);
                left.retain(|item| now.iter().any(|still| id(still) == id(item)));
            }
            left.is_empty()
        });
    }
    let admin = Session::admin();
    // Only an admin can delete the default group, and asking for the project's groups would make it again.
    for group in session.get(Api::Network, "security-groups")["security_groups"].as_array().unwrap() {
        if group["project_id"] == *project {
            admin.delete(Api::Network, &format!("security-groups/{}", id(group)));
        }
    }
    admin.delete(Api::Identity, &format!("users/{}", session.user_id));
    admin.delete(Api::Identity, &format!("projects/{project}"));
}

/// A refusal is left for the next round, when it may no longer be busy.
fn try_to_delete(session: &Session, api: Api, collection: &str, item: &Value) {
    let delete = |path: &str| session.call(api, Method::DELETE, path, &Value::Null);
    let path = format!("{}/{}", collection.replace("{user}", &session.user_id), id(item));
    if item["device_owner"] == "network:router_interface" {
        let path = format!("routers/{}/remove_router_interface", text(&item["device_id"]));
        session.call(api, Method::PUT, &path, &json!({"port_id": item["id"]}));
    } else if api == Api::ObjectStore {
        let (_, objects) = session.call(api, Method::GET, &format!("{}?format=json", id(item)), &Value::Null);
        for object in objects.as_array().into_iter().flatten() {
            let escaped: Vec<_> = id(object).bytes().map(|byte| format!("%{byte:02X}")).collect();
            delete(&format!("{}/{}", id(item), escaped.concat()));
        }
        delete(id(item));
    } else if api == Api::LoadBalancer {
        delete(&format!("{path}?cascade=true"));
    } else {
        delete(&path);
    }
}
