//! The questions about libvirt.

use keelstack_cluster::Platform;
use keelstack_install::Error;
use keelstack_libvirt::Libvirt;
use serde_json::{Value, json};

use super::questions::type_in;

/// The `libvirt` section, of a daemon that has answered.
pub async fn platform() -> Result<Value, Error> {
    let uri = type_in("libvirt URI", Libvirt::default_uri(), |text| {
        if text.contains("://") { Ok(text.to_owned()) } else { Err("give a URI such as qemu:///system".into()) }
    });
    let uri = uri.await?;
    Libvirt::new(&uri).clusters().await?;
    let image = type_in("URL of a Debian or Ubuntu cloud image", "", |text| {
        let is_url = ["http://", "https://", "file:///"].iter().any(|start| text.starts_with(start));
        if is_url { Ok(text.to_owned()) } else { Err("give an http, https or file URL".into()) }
    });
    Ok(json!({"URI": uri, "clusterOSImage": image.await?}))
}
