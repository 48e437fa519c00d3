//! Planting secrets wherever a bundle is collected from, and looking for them in it.

use std::process::Command;

use super::bundle::Bundle;
use crate::support::{Cluster, Output, Project, node_exec};

const MARK: &str = "planted-here";
/// The pull secret's, whose `auth` is `me:` and this, in base64.
const REGISTRY_PASSWORD: &str = "registry-opener";
const REGISTRY_AUTH: &str = "bWU6cmVnaXN0cnktb3BlbmVy";

pub fn pull_secret_patch() -> String {
    format!(
        r#"{{distribution: kubernetes, pullSecret: '{{"auths":{{"r.example.com":{{"auth":"{REGISTRY_AUTH}"}}}}}}'}}"#
    )
}

/// Gives the texts of which none may be in a bundle.
pub fn plant(project: &Project, cluster: &Cluster, master: &str) -> Vec<String> {
    let stranger = cluster.home().join("stranger");
    Output::of(Command::new("ssh-keygen").args(["-q", "-t", "ed25519", "-N", "", "-f"]).arg(&stranger)).succeeds();
    let key = std::fs::read_to_string(stranger).unwrap();
    let words = [project.password(), &project.token, REGISTRY_PASSWORD, REGISTRY_AUTH];
    let own =
        "/etc/kubernetes/pki/ca.key /etc/kubernetes/admin.conf /etc/keelstack/join.yaml /etc/keelstack/kubeadm.yaml";
    let spill = format!(
        "spill() {{ echo {MARK} {} 'password=a-strangers-word' http://me:in-a-url@proxy '\n{key}'; cat {own} 2> /dev/null; }}
         spill > /dev/console; spill | systemd-cat -t careless; journalctl --sync
         cd /var/log/pods; live=$(echo kube-system_etcd-*) # the kubelet removes the logs of pods that it does not know
         for space in kube-system shop; do logs=${{space}}_careless_${{live##*_}}/c; mkdir -p $logs; spill > $logs/0.log; done
         grep -hv -- ----- /etc/kubernetes/pki/ca.key
         sed -nE 's/.*client-key-data: .{{60}}(.{{30}}).*/\\1/p' /etc/kubernetes/admin.conf
         cat {own} 2> /dev/null | grep -oE '\\b[a-z0-9]{{6}}[.][a-z0-9]{{16}}\\b' | cut -d. -f2",
        words.join(" ")
    );
    let nodes_own = node_exec(master, &spill).succeeds().stdout;
    assert!(nodes_own.lines().count() >= 5, "a key's lines, the kubeconfig's key and the join token: {nodes_own}");

    let pod = ["--image=busybox:1", "--env=INNOCENT=in-a-variable", "--annotations=note=in-a-note"];
    let overrides = r#"--overrides={"spec": {"nodeSelector": {"runs": "nowhere"}}}"#;
    let run = ["-n", "kube-system", "run", MARK, overrides];
    cluster.kubectl(&[&run[..], &pod, &["--", "--token", "in-an-argument"]].concat()).succeeds();

    let others = ["a-strangers-word", "in-a-url", "in-a-variable", "in-a-note", "in-an-argument"];
    let key_lines = key.lines().filter(|line| !line.starts_with('-')).chain(nodes_own.lines());
    words.into_iter().chain(others).chain(key_lines.filter(|line| line.len() >= 16)).map(String::from).collect()
}

pub fn none_is_in(bundle: &Bundle, secrets: &[String]) {
    for carrier in ["serial/", "journals/journal.log", "containers/kube-system_careless", "resources/pods.json"] {
        bundle.has(1, carrier, MARK);
    }
    bundle.has(0, "shop_", "");
    for (path, text) in &bundle.0 {
        let leak = secrets.iter().find_map(|secret| text.lines().find(|line| line.contains(secret)));
        assert_eq!(leak, None, "in {path}");
    }
}
