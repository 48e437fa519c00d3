//! The bundle that OpenShift's own script makes on its bootstrap machine, taken into ours and so redacted.

use std::fs::File;
use std::io::{self, Read, Seek, Write};

use anyhow::{anyhow, ensure};
use flate2::read::GzDecoder;
use keelstack_cluster::Session;

use super::nodes::MOST_BYTES;
use super::spool::Spool;
use super::{Part, layout};
use crate::analyze::archive;

pub(super) const SCRIPT: &str = include_str!("../../../../templates/scripts/gather-openshift.sh");

/// Also tells whether the machine had a bundle to give.
pub(super) async fn receive(session: Session, mut part: Part) -> io::Result<(Part, bool)> {
    let mut file = tempfile::tempfile()?;
    match download(session, &mut file).await {
        Ok(0) => return Ok((part, false)),
        Ok(_) => file.rewind()?,
        Err(cause) => {
            part.lacks("the bundle of OpenShift's gather script", cause);
            return Ok((part, false));
        }
    }
    let unpacking = tokio::task::spawn_blocking(move || {
        let outcome = archive::read_file(file, |path, content| add(&mut part.spool, path, content));
        if let Err(cause) = &outcome {
            part.lacks("some of the bundle of OpenShift's gather script", cause);
        }
        let has_files = part.spool.files() > 0;
        (part, has_files)
    });
    Ok(unpacking.await?)
}

/// The first line is only the script's sign of life.
async fn download(mut session: Session, file: &mut File) -> anyhow::Result<usize> {
    let (mut buffer, mut total, mut has_begun) = (vec![0; 64 << 10], 0, false);
    loop {
        let mut bytes = session.read(&mut buffer).await?;
        if bytes.is_empty() {
            return Ok(total);
        }
        if !has_begun {
            let Some(end) = bytes.iter().position(|byte| *byte == b'\n') else { continue };
            (bytes, has_begun) = (&bytes[end + 1..], true);
        }
        total += bytes.len();
        ensure!(total <= MOST_BYTES, "it passes the limit of {} MiB", MOST_BYTES >> 20);
        file.write_all(bytes).map_err(|cause| anyhow!("cannot keep it: {cause}"))?;
    }
}

fn add(spool: &mut Spool, path: &str, content: &mut dyn Read) -> io::Result<()> {
    let mut name = path.split('/').map(layout::file_name).collect::<Vec<_>>().join("/");
    // Whatever could have the name of one of our own files moves out of its way.
    if !["bootstrap/", "rendered-assets/", "unit-status/", "failed-units.txt"].iter().any(|it| name.starts_with(it)) {
        name = format!("{}/{name}", layout::BOOTSTRAP);
    }
    if layout::service_of_records(&name).is_some() {
        // As JSON, which redaction by lines would break.
        let bytes = layout::read_records(content)?;
        return match serde_json::from_slice(&bytes) {
            Ok(records) => spool.add_json(&name, records),
            Err(_) => spool.add(&name, &bytes[..]),
        };
    }
    if name.rsplit('.').next() == Some("gz") {
        return spool.add(&name, GzDecoder::new(content).take(MOST_BYTES as u64));
    }
    spool.add(&name, content)
}
