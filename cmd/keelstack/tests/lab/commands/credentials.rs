//! Logging in, and what is refused before any write.

use std::fs;
use std::net::TcpListener;

use serde_json::json;

use super::terminal::Terminal;
use super::{CREATE, small_cluster};
use crate::support::{Output, Project, Proxy, eventually, merge, text};

#[track_caller]
fn one_error(output: &Output) {
    assert_eq!(output.stderr.matches("error: ").count(), 1, "{output}");
}

#[test]
fn wrong_credentials_and_an_unreachable_cloud_each_get_one_message() {
    let project = Project::new();
    let cluster = small_cluster(&project);
    let closed = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    for (auth, message) in [
        (json!({"password": "not-the-password"}), "clouds.yaml".to_owned()),
        (json!({"auth_url": format!("http://{closed}/v3")}), format!("cannot reach http://{closed}")),
    ] {
        let mut cloud = project.cloud();
        merge(&mut cloud["auth"], &auth);
        cluster.use_cloud(&cloud);
        one_error(&cluster.run(CREATE).exits(1).says(&message).never_shows("not-the-password"));
    }
    assert!(!cluster.path("metadata.json").exists());
}

#[test]
fn a_missing_flavor_and_image_are_named_together_before_any_write() {
    let (project, proxy) = (Project::new(), Proxy::start());
    let cluster = small_cluster(&project).through(&proxy);
    cluster.patch(
        "{compute: [{name: worker, replicas: 1}], platform: {openstack: {defaultMachinePlatform: {type: m1.mediun}}}}",
    );
    one_error(&cluster.run(&["validate"]).exits(3).says("m1.mediun"));
    cluster.patch("platform: {openstack: {clusterOSImage: nothing-like-it}}");
    cluster.run(CREATE).exits(3).says("m1.mediun").says("platform.openstack.clusterOSImage").says("nothing-like-it");
    assert!(proxy.writes().is_empty() && !cluster.path("metadata.json").exists());
}

#[test]
fn user_data_past_novas_limit_is_refused_before_any_write() {
    let (project, proxy) = (Project::new(), Proxy::start());
    let cluster = small_cluster(&project).through(&proxy);
    cluster.patch("userDataFormat: cloud-init");
    cluster.run(&["create", "cloud-init"]).succeeds();
    let mut random = fastrand::Rng::with_seed(1);
    let noise: String = std::iter::repeat_with(|| random.alphanumeric()).take(80_000).collect();
    cluster.write(
        "master.cloud-init.yaml",
        &format!("{}final_message: x{noise}\n", cluster.read("master.cloud-init.yaml")),
    );
    one_error(&cluster.run(CREATE).exits(3).says("Nova takes 65535"));
    assert!(proxy.writes().is_empty() && !cluster.path("metadata.json").exists());
}

#[test]
fn a_password_that_the_file_lacks_is_asked_for() {
    let project = Project::new();
    let cluster = small_cluster(&project);
    let mut cloud = project.cloud();
    merge(&mut cloud, &json!({"auth": {"password": null}}));
    cluster.use_cloud(&cloud);
    let mut terminal = Terminal::start(&cluster.command(&["validate"]));
    terminal.expect("Password for cloud lab");
    eventually("the echo to go off", || !terminal.echoes());
    terminal.press(project.password()).press("\r").expect("is valid").exits(0);
    assert!(!terminal.screen.contains(project.password()));
}

#[test]
fn the_variables_of_an_openrc_file_are_enough() {
    let project = Project::new();
    let cluster = small_cluster(&project);
    cluster.patch("platform: {openstack: {cloud: null}}");
    fs::remove_file(cluster.clouds_yaml()).unwrap();
    let cloud = project.cloud();
    let run = |args: &[&str]| {
        let auth = cloud["auth"].as_object().unwrap().iter();
        let mut command = cluster.command(args);
        command.env_remove("OS_CLIENT_CONFIG_FILE").env("OS_REGION_NAME", text(&cloud["region_name"]));
        Output::of(command.envs(auth.map(|(key, value)| (format!("OS_{}", key.to_uppercase()), text(value)))))
    };
    run(CREATE).succeeds();
    assert_eq!(project.listing().names("servers").len(), 1);
    run(&["destroy", "cluster"]).succeeds();
    assert!(project.listing().is_empty());
}
