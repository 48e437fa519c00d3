//! Fetches a disk image from a URL into the user's cache.
//!
//! A cached file is named by the SHA-256 of its content, so it is never replaced under a process that reads it.

mod format;
mod source;
#[cfg(test)]
mod tests;

use std::fs::TryLockError;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, bail};
use backon::{ExponentialBuilder, Retryable};
use sha2::{Digest, Sha256};
use tempfile::TempPath;
use tokio::fs::File;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use url::Url;

use self::source::{Progress, Source};

const CHUNK: usize = 256 * 1024;
const LOCK_POLL: Duration = Duration::from_millis(100);

/// A decompressed image on this machine. Only read it: it may be the user's own file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CachedImage {
    pub path: PathBuf,
    /// In bytes.
    pub size: u64,
    /// As Glance names it: `qcow2`, `raw`, `iso`, `vmdk`, `vdi`, `vhd` or `vhdx`.
    pub disk_format: &'static str,
}

/// Gets the image at an `http`, `https` or `file` URL, and decompresses it if it is gzip or xz.
///
/// `sha256` is that of the decompressed image. Without it nothing shows that a cached copy is current, so the image
/// is fetched again. `progress` is told how many bytes of the source have been read, and how many it has.
pub async fn fetch_image(
    url: &Url,
    sha256: Option<&str>,
    progress: impl Fn(u64, Option<u64>) + Send + Sync + 'static,
) -> anyhow::Result<CachedImage> {
    let cache = dirs::cache_dir().context("there is no cache directory for the image; set HOME or XDG_CACHE_HOME")?;
    fetch_into(&cache.join("keelstack/images"), url, sha256, &progress).await
}

async fn fetch_into(
    cache: &Path,
    url: &Url,
    sha256: Option<&str>,
    progress: Progress<'_>,
) -> anyhow::Result<CachedImage> {
    let sha256 = sha256.map(str::to_ascii_lowercase);
    let attempt = || fetch_once(cache, url, sha256.as_deref(), progress);
    let backoff = ExponentialBuilder::new().with_min_delay(Duration::from_millis(250)).with_max_times(2).with_jitter();
    // The query and the user part may hold secrets.
    let shown = format!("{}://{}", url.scheme(), &url[url::Position::BeforeHost..url::Position::AfterPath]);
    attempt.retry(backoff).when(source::may_pass).await.with_context(|| format!("cannot fetch the image {shown}"))
}

async fn fetch_once(
    cache: &Path,
    url: &Url,
    sha256: Option<&str>,
    progress: Progress<'_>,
) -> anyhow::Result<CachedImage> {
    if sha256.is_some_and(|sum| hex::decode(sum).map_or(true, |sum| sum.len() != Sha256::output_size())) {
        bail!("its sha256 must be 64 hexadecimal digits");
    }
    if let Some(path) = source::local_path(url)? {
        let mut source = Source::open(url, sha256.is_some(), progress).await?;
        if !source.is_compressed {
            if sha256.is_some() {
                let found = copy(&mut source.image, &mut tokio::io::sink()).await?;
                verify(sha256, &found, &source)?;
            }
            return format::inspect(path).await;
        }
    }

    let _lock = lock(cache).await.with_context(|| format!("cannot use the cache {}", cache.display()))?;
    if let Some(sum) = sha256
        && let Ok(mut cached) = File::open(cache.join(sum)).await
        && copy(&mut cached, &mut tokio::io::sink()).await? == sum
    {
        return format::inspect(cache.join(sum)).await;
    }

    let mut source = Source::open(url, sha256.is_some(), progress).await?;
    // One name, under the lock, so that the next download replaces what a killed process left.
    let partial = TempPath::try_from_path(cache.join("partial"))?;
    let cannot_write = || format!("cannot write to {}", cache.display());
    let mut file = File::from_std(std::fs::File::create(&partial).with_context(cannot_write)?);
    let found = copy(&mut source.image, &mut file).await?;
    file.sync_all().await.with_context(cannot_write)?;
    verify(sha256, &found, &source)?;
    let image = CachedImage { path: cache.join(found), ..format::inspect(partial.to_path_buf()).await? };
    partial.persist(&image.path).with_context(cannot_write)?;
    Ok(image)
}

/// Polled, since a thread that waits for the lock could not be cancelled.
async fn lock(cache: &Path) -> std::io::Result<std::fs::File> {
    std::fs::create_dir_all(cache)?;
    let directory = std::fs::File::open(cache)?;
    let mut said = false;
    loop {
        match directory.try_lock() {
            Ok(()) => return Ok(directory),
            Err(TryLockError::Error(error)) => return Err(error),
            Err(TryLockError::WouldBlock) if said => tokio::time::sleep(LOCK_POLL).await,
            Err(TryLockError::WouldBlock) => {
                tracing::info!("Waiting for another download into {}", cache.display());
                said = true;
            }
        }
    }
}

/// Gives the SHA-256 of what was copied.
async fn copy(from: &mut (impl AsyncRead + Unpin), to: &mut (impl AsyncWrite + Unpin)) -> anyhow::Result<String> {
    const CANNOT_WRITE: &str = "cannot write to the cache, which XDG_CACHE_HOME can move";
    let (mut hasher, mut chunk) = (Sha256::new(), vec![0; CHUNK]);
    loop {
        let length = from.read(&mut chunk).await.context("it is cut short or damaged")?;
        if length == 0 {
            to.flush().await.context(CANNOT_WRITE)?;
            return Ok(hex::encode(hasher.finalize()));
        }
        hasher.update(&chunk[..length]);
        to.write_all(&chunk[..length]).await.context(CANNOT_WRITE)?;
    }
}

fn verify(expected: Option<&str>, found: &str, source: &Source) -> anyhow::Result<()> {
    match expected {
        Some(expected) if expected != found && source.is_compressed => {
            bail!("its SHA-256 is {found}, not {expected}; sha256 must be that of the decompressed image")
        }
        Some(expected) if expected != found => bail!("its SHA-256 is {found}, not {expected}"),
        _ => Ok(()),
    }
}
