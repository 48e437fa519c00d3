//! An image that comes from a URL.

use std::io::Write;

use serde_json::json;
use sha2::{Digest, Sha256};

use super::{CREATE, DESTROY, smallest};
use crate::diagnose::bundle::Bundle;
use crate::support::*;

#[test]
fn an_image_is_checked_and_uploaded_once_in_its_true_format() {
    let project = Project::new();
    let before = project.listing();
    let cluster = smallest(&project);
    let disk = vec![7; 3 << 20];
    let path = cluster.home().join("really raw.qcow2.gz");
    let mut packed = flate2::write::GzEncoder::new(std::fs::File::create(&path).unwrap(), flate2::Compression::fast());
    packed.write_all(&disk).unwrap();
    packed.finish().unwrap();
    let from = |sha256: &str| {
        let url = format!("{}?sha256={sha256}", reqwest::Url::from_file_path(&path).unwrap());
        let openstack = json!({"clusterOSImage": url, "clusterOSImageProperties": {"os_distro": "flatcar"}});
        cluster.patch(&json!({"platform": {"openstack": openstack}}).to_string());
    };

    from(&"0".repeat(64));
    cluster.run(CREATE).exits(4).says(&hex::encode(Sha256::digest(&disk)));
    assert_eq!(project.listing().names("images"), [""; 0]);

    from(&hex::encode(Sha256::digest(&disk)));
    cluster.run(CREATE).succeeds();
    let made = project.listing();
    let image = made.one("images", "-rhcos");
    let facts = ["disk_format", "size", "visibility", "os_distro"].map(|key| &image[key]);
    assert_eq!(json!(facts), json!(["raw", disk.len(), "private", "flatcar"]));
    assert_eq!(made.one("servers", "-master-0")["image"]["id"], image["id"]);
    assert!(cluster.path("master.ign").exists());

    std::fs::remove_file(&path).unwrap();
    cluster.patch("compute: [{name: worker, replicas: 1}]");
    cluster.run(CREATE).succeeds();
    assert_eq!(project.listing().one("servers", "-worker-0")["image"]["id"], image["id"]);
    cluster.run(DESTROY).succeeds();
    assert_eq!(project.listing(), before);
}

#[test]
fn an_https_image_needs_a_trusted_server_and_its_signature_stays_secret() {
    let (project, site) = (Project::new(), Proxy::start_tls(Tls::Private));
    let disk = json!("7".repeat(1 << 16));
    site.always(|request| request.query.contains(&("sig".into(), "0f1e2d".into())), Fault::Reply(200, disk.clone()));
    let cluster = smallest(&project);
    let url = format!("{}/any/image/disk?sig=0f1e2d", site.url());
    cluster.patch(&json!({"platform": {"openstack": {"clusterOSImage": url}}}).to_string());
    cluster.run(CREATE).exits(4).says("set SSL_CERT_FILE").never_shows("0f1e2d");
    cluster.run(&["gather", "bootstrap"]).succeeds();
    let bundle = Bundle::newest(&cluster.dir());
    bundle.has(1, "install-config.yaml", "disk?REDACTED");
    assert!(bundle.0.values().all(|text| !text.contains("0f1e2d")));

    Output::of(cluster.command(CREATE).env("SSL_CERT_FILE", text(&site.front(json!({}))["cacert"]))).succeeds();
    assert_eq!(project.listing().one("images", "-rhcos")["size"], disk.to_string().len());
}

#[test]
#[ignore = "slow; hack/test --all runs it"]
fn an_upload_that_glance_never_finishes_is_made_again() {
    let (project, proxy) = (Project::new(), Proxy::start());
    let cluster = smallest(&project).through(&proxy);
    proxy.once(|request| request.is("PUT", "/file"), Fault::Reset);
    let stuck = Fault::edit_reply(|reply| {
        let images = reply["images"].as_array_mut().into_iter().flatten();
        images.filter(|image| image["status"] == "queued").for_each(|image| image["status"] = json!("saving"));
    });
    proxy.always(|request| request.is("GET", "/images"), stuck);
    cluster.run(CREATE).succeeds();
    assert_eq!(proxy.count(|request| request.is("PUT", "/file")), 2);
    assert_eq!(project.listing().one("images", "-keys")["status"], "active");
}
