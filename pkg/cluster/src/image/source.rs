//! Opens a URL as a stream of decompressed bytes.

use std::io::{self, Cursor};
use std::path::PathBuf;
use std::pin::Pin;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use async_compression::tokio::bufread::{GzipDecoder, XzDecoder};
use futures::TryStreamExt;
use reqwest::StatusCode;
use tokio::io::{AsyncRead, AsyncReadExt, BufReader};
use tokio_util::io::{InspectReader, StreamReader};
use url::Url;

use super::CHUNK;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
const SILENCE_TIMEOUT: Duration = Duration::from_mins(1);
const GZIP: &[u8] = b"\x1f\x8b\x08";
const XZ: &[u8] = b"\xfd7zXZ\0";

pub(super) type Progress<'a> = &'a (dyn Fn(u64, Option<u64>) + Send + Sync);
type Reader<'a> = Pin<Box<dyn AsyncRead + Send + 'a>>;

pub(super) struct Source<'a> {
    pub(super) image: Reader<'a>,
    pub(super) is_compressed: bool,
}

impl<'a> Source<'a> {
    pub(super) async fn open(url: &Url, has_checksum: bool, progress: Progress<'a>) -> anyhow::Result<Self> {
        let (reader, total): (Reader, _) = match local_path(url)? {
            Some(path) => {
                let file = tokio::fs::File::open(path).await?;
                let metadata = file.metadata().await?;
                anyhow::ensure!(metadata.is_file(), "it is not a file");
                (Box::pin(file), Some(metadata.len()))
            }
            None => download(url, has_checksum).await?,
        };
        let mut done = 0;
        let mut reader = InspectReader::new(reader, move |bytes| {
            done += bytes.len() as u64;
            progress(done, total);
        });
        let mut magic = Vec::new();
        (&mut reader).take(XZ.len() as u64).read_to_end(&mut magic).await.context("it is cut short")?;
        let whole = BufReader::with_capacity(CHUNK, Cursor::new(magic.clone()).chain(reader));
        // Parallel compressors write several members, one after another.
        Ok(if magic.starts_with(GZIP) {
            let mut decoder = GzipDecoder::new(whole);
            decoder.multiple_members(true);
            Self { image: Box::pin(decoder), is_compressed: true }
        } else if magic.starts_with(XZ) {
            let mut decoder = XzDecoder::new(whole);
            decoder.multiple_members(true);
            Self { image: Box::pin(decoder), is_compressed: true }
        } else {
            Self { image: Box::pin(whole), is_compressed: false }
        })
    }
}

/// The file that a `file` URL names, or `None` for a URL to download.
pub(super) fn local_path(url: &Url) -> anyhow::Result<Option<PathBuf>> {
    match url.scheme() {
        "http" | "https" => Ok(None),
        "file" => url.to_file_path().map(Some).map_err(|()| anyhow!("a file URL has three slashes: file:///path")),
        _ => bail!("only http, https and file URLs are supported"),
    }
}

async fn download(url: &Url, has_checksum: bool) -> anyhow::Result<(Reader<'static>, Option<u64>)> {
    crate::api::install_tls_provider();
    let client = reqwest::Client::builder()
        .user_agent(concat!("keelstack/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_TIMEOUT)
        .read_timeout(SILENCE_TIMEOUT)
        // Without a checksum only TLS vouches for the image, so a redirect may not leave it.
        .https_only(url.scheme() == "https" && !has_checksum)
        .build()?;
    let reply = client.get(url.clone()).send().await.and_then(reqwest::Response::error_for_status);
    let reply = reply.map_err(|error| {
        let error = anyhow::Error::new(error.without_url());
        if error.root_cause().to_string().contains("UnknownIssuer") {
            return anyhow!("its certificate is not signed by a trusted CA; set SSL_CERT_FILE to a file with that CA");
        }
        error
    })?;
    let total = reply.content_length();
    let body =
        reply.bytes_stream().map_err(|error| io::Error::new(io::ErrorKind::ConnectionAborted, error.without_url()));
    Ok((Box::pin(StreamReader::new(body)), total))
}

/// Whether another try may go better.
pub(super) fn may_pass(error: &anyhow::Error) -> bool {
    let is_passing = |status: StatusCode| status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS;
    match error.downcast_ref::<reqwest::Error>() {
        Some(error) => error.status().map_or(error.is_request(), is_passing),
        None => error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::ConnectionAborted),
    }
}
