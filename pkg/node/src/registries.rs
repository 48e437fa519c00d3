//! `imageDigestSources` as containerd's `hosts.toml` files.

use std::collections::BTreeMap;

use keelstack_config::ImageSource;
use serde_json::json;

use crate::Error;
use crate::description::File;
use crate::template::{embedded, render};

pub fn hosts_files(sources: &[ImageSource]) -> Result<Vec<File>, Error> {
    let mut registries: BTreeMap<&str, Vec<&ImageSource>> = BTreeMap::new();
    for source in sources {
        registries.entry(split(&source.source).0).or_default().push(source);
    }
    registries.into_iter().map(|(registry, sources)| hosts_file(registry, &sources)).collect()
}

fn hosts_file(registry: &str, sources: &[&ImageSource]) -> Result<File, Error> {
    let mut mirrors = Vec::new();
    for source in sources {
        for mirror in &source.mirrors {
            let url = api_root(&source.source, mirror)?;
            if !mirrors.contains(&url) {
                mirrors.push(url);
            }
        }
    }
    // `server` is the last resort, and by default the registry itself. That mirror stays among the hosts too,
    // because containerd 1.7 ignores a file that has none.
    let only = mirrors.last().filter(|_| sources.iter().any(|source| source.never_contact_source));
    let text = render(embedded!("config/hosts.toml.tera"), &json!({ "only": only, "mirrors": mirrors }));
    Ok(File::new(format!("/etc/containerd/certs.d/{registry}/hosts.toml"), text))
}

/// The URL to which containerd can add a repository's whole path.
fn api_root(source: &str, mirror: &str) -> Result<String, Error> {
    let path = split(source).1;
    let root = if path.is_empty() { Some(mirror) } else { mirror.strip_suffix(&format!("/{path}")) };
    let (host, prefix) = split(root.ok_or_else(|| Error::RenamingMirror {
        repository: source.to_owned(),
        mirror: mirror.to_owned(),
        path: path.to_owned(),
    })?);
    Ok(format!("https://{host}/v2/{prefix}").trim_end_matches('/').to_owned())
}

fn split(name: &str) -> (&str, &str) {
    name.split_once('/').unwrap_or((name, ""))
}

/// The full name that Kubernetes would take a short one such as `traefik:v3` to mean. `ctr` takes no other.
pub fn qualify(image: &str) -> String {
    let name = match image.split_once('/') {
        None => format!("docker.io/library/{image}"),
        Some((host, _)) if host.contains(['.', ':']) || host == "localhost" => image.to_owned(),
        Some(_) => format!("docker.io/{image}"),
    };
    let has_version = name.rsplit('/').next().is_some_and(|last| last.contains(':'));
    if has_version { name } else { name + ":latest" }
}
