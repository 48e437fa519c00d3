//! A clouds.yaml that is misread.

use serde_json::{Value, json};

use super::{CREATE, DESTROY, assert_empty, small};
use crate::support::{Api, Cluster, Fault, Output, Project, Proxy, merge};

fn validate(cluster: &Cluster, project: &Project, patch: &Value) -> Output {
    let mut cloud = project.cloud();
    merge(&mut cloud, patch);
    cluster.use_cloud(&cloud);
    cluster.run(&["validate"])
}

#[test]
fn the_dashboards_file_and_an_unknown_profile_are_accepted() {
    let (project, proxy) = (Project::new(), Proxy::start());
    let cluster = small(&project, &proxy, "");
    let by_id = json!({"project_id": project.project_id, "project_domain_name": null, "project_domain_id": null});
    validate(&cluster, &project, &json!({"auth": by_id, "profile": "betacloud"})).succeeds().says("betacloud");
}

#[test]
fn an_entry_that_cannot_work_says_why() {
    let (project, proxy) = (Project::new(), Proxy::start());
    let cluster = small(&project, &proxy, "");
    for (patch, reason) in [
        (json!({"auth": null}), "auth.auth_url is missing"),
        (json!({"auth_type": "v3samlpassword"}), "use an application credential"),
    ] {
        validate(&cluster, &project, &patch).exits(1).says("clouds.yaml").says("cloud \"lab\"").says(reason);
    }
    validate(&cluster, &project, &json!({"region_name": null})).exits(1).says("RegionOne, RegionTwo");
}

#[test]
fn the_configured_cloud_wins_over_os_cloud_in_create_and_destroy() {
    let (project, proxy, other) = (Project::new(), Proxy::start(), Proxy::start());
    let cluster = small(&project, &proxy, "");
    let clouds = json!({"clouds": {"lab": proxy.front(project.cloud()), "openstack": other.front(project.cloud())}});
    std::fs::write(cluster.clouds_yaml(), clouds.to_string()).unwrap();
    let run = |args| Output::of(cluster.command(args).env("OS_CLOUD", "openstack"));

    // Which cloud is asked shows without a whole cluster.
    proxy.always(|request| request.write.is_some() && request.api != Api::Compute, Fault::Status(403));
    run(CREATE).exits(4);
    assert!(!project.listing().is_empty());
    run(DESTROY).succeeds();
    assert_empty(&project);
    assert!(other.requests().is_empty());
}
