//! What is repeated, what is not, and what the caller is told.

use std::{sync::Arc, time::Duration};

use futures::future::try_join_all;
use openstack_client::{Extension, Flavor, Image, Method, Network, ServerGroup, Service, Trunk};
use serde_json::json;

use super::{assert_says, connect, proxied, wait};
use crate::support::{Api, Fault, Project, Proxy, Request};

#[test]
fn an_error_has_the_services_message_and_request_id() {
    let (project, proxy, cloud) = proxied();
    project.set_quotas(Api::Network, &json!({"network": 0}));
    let error = wait(cloud.create::<Network>(json!({"name": "one"}))).unwrap_err();
    assert_says(&error, &["Quota exceeded", "Neutron answered 409", "request ID req-"]);
    assert!(error.is_conflict() && !error.outcome_unknown());
    assert_eq!((error.fault_type(), proxy.writes().len()), (Some("OverQuota"), 1));

    let too_new =
        cloud.call(Service::Compute, Method::GET, &["flavors"]).header("x-openstack-nova-api-version", "2.999");
    assert_says(&wait(too_new.done()).unwrap_err(), &["needs compute API 2.67", "Minimum is 2.1"]);
}

#[test]
fn a_read_outlasts_each_passing_fault() {
    let (project, proxy) = (Project::new(), Proxy::start());
    let cloud = connect(&proxy.front(project.cloud()), &json!({"api_timeout": 5})).unwrap();
    for fault in Fault::passing().into_iter().chain([Fault::Hang, Fault::TooManyRequests(1)]) {
        proxy.reset();
        proxy.once(|_| true, fault);
        assert!(!wait(cloud.list::<Flavor>(&[])).unwrap().is_empty());
        assert!(proxy.requests().len() >= 2);
    }
}

#[test]
fn a_create_is_repeated_only_when_it_certainly_did_nothing() {
    let (project, proxy, cloud) = proxied();
    let create = |name: &str, fault| {
        proxy.reset();
        proxy.at_write(1, fault);
        wait(cloud.create::<ServerGroup>(json!({"name": name, "policy": "affinity"})))
    };
    create("throttled", Fault::TooManyRequests(0)).unwrap();
    create("expired", Fault::ExpiredToken).unwrap();
    for (name, fault) in [("lost", Fault::LoseReply), ("made", Fault::StatusAfter(500)), ("reset", Fault::Reset)] {
        assert!(create(name, fault).unwrap_err().outcome_unknown(), "{name}");
        assert_eq!(proxy.writes().len(), 1, "{name}");
    }
    assert_eq!(project.listing().names("server_groups"), ["expired", "lost", "made", "throttled"]);
}

#[test]
fn a_slow_create_is_waited_for_beyond_the_timeout() {
    let (project, proxy) = (Project::new(), Proxy::start());
    let cloud = connect(&proxy.front(project.cloud()), &json!({"api_timeout": 5})).unwrap();
    proxy.at_write(1, Fault::Delay(Duration::from_secs(6)));
    wait(cloud.create::<Image>(json!({"name": "slow"}))).unwrap();
}

#[test]
fn a_delete_whose_reply_is_lost_succeeds() {
    let (project, proxy, cloud) = proxied();
    let id = project.create(Api::Network, "networks", &json!({}));
    proxy.at_write(1, Fault::LoseReply);
    wait(cloud.delete::<Network>(&id)).unwrap();
    assert_eq!(proxy.writes().iter().map(|write| write.status).collect::<Vec<_>>(), [Some(204), Some(404)]);
    assert!(wait(cloud.get::<Network>(&id)).unwrap().is_none());
}

#[test]
fn one_request_in_five_failing_fails_no_call() {
    let (project, proxy) = (Project::new(), Proxy::start());
    proxy.fail_randomly(1, 0.2, Fault::passing());
    let cloud = connect(&proxy.front(project.cloud()), &json!({})).unwrap();
    wait(try_join_all((0..50).map(|_| cloud.list::<Flavor>(&[])))).unwrap();
    assert!(cloud.calls() > 51);
}

#[test]
fn a_listing_starts_over_when_the_item_that_marks_its_place_is_deleted() {
    let (project, proxy, cloud) = proxied();
    let project = Arc::new(project);
    for name in ["a", "b", "c"] {
        project.create(Api::Network, "networks", &json!({ "name": name }));
    }
    proxy.shrink_pages(2);
    let (owner, marked) = (Arc::downgrade(&project), project.id_of(Api::Network, "networks", "b"));
    let delete = move || owner.upgrade().unwrap().delete(Api::Network, &format!("networks/{marked}"));
    proxy.once(
        |request: &Request| request.query.iter().any(|(key, _)| key == "marker"),
        Fault::Before(Arc::new(delete)),
    );
    let by_name = [("project_id", cloud.project_id()), ("sort_key", "name"), ("sort_dir", "asc")];
    let networks = wait(cloud.list::<Network>(&by_name)).unwrap();
    assert_eq!(networks.iter().map(|network| network.name.as_str()).collect::<Vec<_>>(), ["a", "c"]);
}

#[test]
fn what_a_cloud_lacks_can_be_told_from_other_errors() {
    let (_project, proxy, cloud) = proxied();
    proxy.refuse_bulk();
    proxy.hide_extension("trunk");
    assert!(wait(cloud.create_many::<Network>(vec![json!({}), json!({})])).unwrap_err().is_bulk_refused());
    assert!(wait(cloud.list::<Trunk>(&[])).unwrap_err().is_not_found());
    let aliases: Vec<_> = wait(cloud.list::<Extension>(&[])).unwrap().into_iter().map(|it| it.alias).collect();
    assert!(aliases.contains(&"router".into()) && !aliases.contains(&"trunk".into()));

    let by_name = [("name", "no-such-network")];
    assert!(wait(cloud.list::<Network>(&by_name)).unwrap().is_empty());
    proxy.ignore_filters();
    assert!(!wait(cloud.list::<Network>(&by_name)).unwrap().is_empty());
}
