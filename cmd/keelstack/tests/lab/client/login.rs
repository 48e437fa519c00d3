//! Ways to log in, tokens, TLS and the catalog.

use futures::future::try_join_all;
use openstack_client::{ApplicationCredential, Cloud, ExposeSecret, Flavor, Image, Service, Volume};
use serde_json::json;

use super::{assert_says, connect, proxied, wait};
use crate::support::{Api, Fault, LAB_ADDRESS, Project, Proxy, Request, Tls, text};

#[track_caller]
fn assert_works(cloud: &Cloud, project: &Project) {
    assert_eq!((cloud.project_id(), cloud.user_id()), (project.project_id.as_str(), project.user_id.as_str()));
    assert!(wait(cloud.list::<Flavor>(&[])).unwrap().iter().any(|flavor| flavor.name == "m1.small"));
}

#[test]
fn every_way_to_log_in_works_and_issues_tokens_that_can_be_revoked_alone() {
    let project = Project::new();
    let (password, credential) = (project.cloud(), project.cloud_with_application_credential(false));
    let credential_name = project.listing().names("application_credentials")[0].to_owned();
    let token = json!({"auth_type": "token", "region_name": "RegionOne",
        "auth": {"auth_url": password["auth"]["auth_url"], "token": project.token}});
    for (entry, patch) in [
        (&password, json!({})),
        // As the dashboard writes it: the project by ID and name, with no domain.
        (&password, json!({"auth": {"project_id": project.project_id, "project_domain_name": null}})),
        (&password, json!({"auth": {"user_id": project.user_id, "username": null}, "interface": "internal"})),
        (&credential, json!({})),
        (
            &credential,
            json!({"auth": {"application_credential_id": null, "application_credential_name": credential_name,
                "username": password["auth"]["username"]}}),
        ),
        (&token, json!({})),
        (&token, json!({"auth": {"project_id": project.project_id}})),
    ] {
        let cloud = connect(entry, &patch).unwrap();
        assert_eq!(cloud.calls(), 1, "{patch}");
        let issued = wait(cloud.issue_token()).unwrap().id;
        assert!(project.token_works(issued.expose_secret()), "{patch}");
        wait(cloud.revoke_token(&issued)).unwrap();
        wait(cloud.revoke_token(&issued)).unwrap();
        assert!(!project.token_works(issued.expose_secret()) && project.token_works(&project.token), "{patch}");
        assert_works(&cloud, &project);
    }
}

#[test]
fn an_application_credential_that_we_make_logs_in_until_it_is_deleted() {
    let project = Project::new();
    let cloud = connect(&project.cloud(), &json!({})).unwrap();
    let made: ApplicationCredential = wait(cloud.create(json!({"name": "ours"}))).unwrap();
    let entry = json!({"region_name": "RegionOne", "auth": {"auth_url": cloud.credentials().auth_url(),
        "application_credential_id": made.id, "application_credential_secret": made.secret.unwrap().expose_secret()}});
    assert_works(&connect(&entry, &json!({})).unwrap(), &project);
    assert_eq!(wait(cloud.list::<ApplicationCredential>(&[])).unwrap().len(), 1);
    wait(cloud.delete::<ApplicationCredential>(&made.id)).unwrap();
    assert_says(&connect(&entry, &json!({})).unwrap_err(), &["cannot log in", "check the application credential"]);
}

#[test]
fn a_wrong_password_is_tried_once_and_a_dead_address_is_named() {
    let (project, proxy) = (Project::new(), Proxy::start());
    let entry = proxy.front(project.cloud());
    let error = connect(&entry, &json!({"auth": {"password": "not-this-one"}})).unwrap_err();
    assert_says(&error, &["cloud \"lab\"", "401", "password", "clouds.yaml"]);
    assert!(!error.to_string().contains("not-this-one"));
    assert_eq!(proxy.requests().len(), 1);
    drop(proxy);
    assert_says(&connect(&entry, &json!({})).unwrap_err(), &["cannot reach", LAB_ADDRESS, "refused"]);
}

#[test]
fn a_rejected_token_is_renewed_once_for_all_calls() {
    let (_project, proxy, cloud) = proxied();
    wait(cloud.list::<Flavor>(&[])).unwrap();
    proxy.expire_tokens();
    wait(try_join_all((0..4).map(|_| cloud.list::<Flavor>(&[])))).unwrap();
    assert_eq!((proxy.count(|request| request.status == Some(401)), proxy.count(Request::is_login)), (4, 2));

    proxy.reset();
    proxy.always(|request| request.api == Api::Compute, Fault::ExpiredToken);
    assert_eq!(wait(cloud.list::<Flavor>(&[])).unwrap_err().status(), Some(401));
    assert_eq!(proxy.requests().len(), 3);
}

#[test]
fn a_token_at_its_end_is_renewed_before_it_is_used() {
    let (project, proxy) = (Project::new(), Proxy::start());
    let end_at_once = Fault::edit_reply(|reply| reply["token"]["expires_at"] = reply["token"]["issued_at"].clone());
    proxy.once(Request::is_login, end_at_once);
    let cloud = connect(&proxy.front(project.cloud()), &json!({})).unwrap();
    assert_works(&cloud, &project);
    assert_works(&cloud, &project);
    assert_eq!(proxy.requests().iter().map(Request::is_login).collect::<Vec<_>>(), [true, true, false, false]);
}

#[test]
fn a_private_ca_is_trusted_only_when_configured() {
    let (project, proxy) = (Project::new(), Proxy::start_tls(Tls::Private));
    let entry = proxy.front(project.cloud());
    assert_says(&connect(&entry, &json!({"cacert": null})).unwrap_err(), &["not signed by a trusted CA", "cacert"]);
    assert!(proxy.requests().is_empty());
    assert_works(&connect(&entry, &json!({})).unwrap(), &project);
    assert_works(&connect(&entry, &json!({"cacert": null, "verify": false})).unwrap(), &project);
}

#[test]
fn a_self_signed_certificate_is_trusted_as_its_own_ca_and_no_other_is() {
    let (project, [proxy, other]) = (Project::new(), [Tls::SelfSigned; 2].map(Proxy::start_tls));
    let entry = proxy.front(project.cloud());
    let refused = connect(&entry, &json!({"cacert": other.front(json!({}))["cacert"]})).unwrap_err();
    assert_says(&refused, &["not signed by a trusted CA"]);
    assert!(proxy.requests().is_empty());
    assert_works(&connect(&entry, &json!({})).unwrap(), &project);
}

#[test]
fn a_client_certificate_is_a_path_or_the_pem_itself() {
    let (project, proxy) = (Project::new(), Proxy::start_tls(Tls::Mutual));
    let entry = proxy.front(project.cloud());
    assert!(connect(&entry, &json!({"cert": null, "key": null})).is_err() && proxy.requests().is_empty());
    assert_works(&connect(&entry, &json!({})).unwrap(), &project);
    let pem = |key: &str| std::fs::read_to_string(text(&entry[key])).unwrap();
    assert_works(&connect(&entry, &json!({"cert": pem("cert"), "key": pem("key")})).unwrap(), &project);
}

#[test]
fn one_region_serves_every_call_and_doubt_lists_the_choices() {
    let (project, proxy, cloud) = proxied();
    let entry = proxy.front(project.cloud());
    assert_says(&connect(&entry, &json!({"region_name": null})).unwrap_err(), &["RegionOne, RegionTwo"]);
    assert_says(&cloud.in_region("Mars").unwrap_err(), &["Mars", "RegionOne, RegionTwo"]);

    for cloud in [cloud.in_region("RegionTwo").unwrap(), connect(&entry, &json!({"region_name": "RegionTwo"})).unwrap()]
    {
        proxy.reset();
        assert_works(&cloud, &project);
        assert_eq!(proxy.requests()[0].region, "RegionTwo");
        let url = cloud.public_url(Service::Image, &["images", "x", "file"]).unwrap();
        assert_eq!(url.as_str(), format!("{}/RegionTwo/image/v2/images/x/file", proxy.url()));
    }
}

#[test]
fn an_override_redirects_our_calls_but_not_those_of_servers() {
    let (project, proxy) = (Project::new(), Proxy::start());
    let cloud =
        connect(&project.cloud(), &json!({"image_endpoint_override": format!("{}/any/image/v2/", proxy.url())}))
            .unwrap();
    assert_eq!(wait(cloud.list::<Image>(&[("name", "blank")])).unwrap().len(), 1);
    assert_works(&cloud, &project);
    assert_eq!(proxy.requests().len(), 1);
    assert!(!cloud.public_url(Service::Image, &[]).unwrap().as_str().starts_with(proxy.url()));
}

#[test]
fn credentials_follow_no_redirect() {
    let ((project, proxy, cloud), elsewhere) = (proxied(), Proxy::start());
    proxy.always(|_| true, Fault::Redirect(format!("{}/any/identity/v3/auth/tokens", elsewhere.url())));
    assert_says(&wait(cloud.list::<Flavor>(&[])).unwrap_err(), &["redirected to", elsewhere.url()]);
    assert_says(&connect(&proxy.front(project.cloud()), &json!({})).unwrap_err(), &["redirected to", elsewhere.url()]);
    assert!(elsewhere.requests().is_empty());
}

#[test]
fn cinder_may_have_another_type_or_be_absent() {
    let (project, proxy) = (Project::new(), Proxy::start());
    let entry = proxy.front(project.cloud());
    proxy.edit_catalog(|catalog| {
        catalog.iter_mut().find(|service| service["type"] == "volumev3").unwrap()["type"] = "block-storage".into();
    });
    assert!(wait(connect(&entry, &json!({})).unwrap().list::<Volume>(&[])).unwrap().is_empty());

    proxy.reset();
    proxy.hide_service(Api::Volume);
    let cloud = connect(&entry, &json!({})).unwrap();
    assert_works(&cloud, &project);
    assert!(!cloud.has(Service::Volume));
    assert_says(&wait(cloud.list::<Volume>(&[])).unwrap_err(), &["Cinder", "RegionOne"]);
}
