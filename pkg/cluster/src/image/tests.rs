use std::sync::{Arc, Mutex};

use async_compression::tokio::bufread::{GzipEncoder, XzEncoder};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::TcpListener;

use super::*;

/// Sends its replies in turn, and the last one from then on.
struct Server {
    url: Url,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Server {
    async fn start(replies: Vec<Vec<u8>>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/disk.img?signature=secret", listener.local_addr().unwrap()).parse().unwrap();
        let requests = Arc::<Mutex<Vec<String>>>::default();
        let seen = Arc::clone(&requests);
        tokio::spawn(async move {
            for reply in replies.iter().chain(std::iter::repeat(replies.last().unwrap())) {
                let mut stream = BufReader::new(listener.accept().await.unwrap().0);
                let mut head = String::new();
                while stream.read_line(&mut head).await.unwrap() > 2 {}
                seen.lock().unwrap().push(head);
                stream.write_all(reply).await.ok();
            }
        });
        Self { url, requests }
    }

    fn count(&self) -> usize {
        self.requests.lock().unwrap().len()
    }
}

fn reply(status: &str, body: &[u8]) -> Vec<u8> {
    [format!("HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: {}\r\n\r\n", body.len()).as_bytes(), body]
        .concat()
}

fn ok(body: &[u8]) -> Vec<u8> {
    reply("200 OK", body)
}

fn cut(mut bytes: Vec<u8>) -> Vec<u8> {
    bytes.truncate(bytes.len() - 20);
    bytes
}

fn qcow2() -> Vec<u8> {
    b"QFI\xfb".iter().copied().chain((0..=250).cycle().take(CHUNK + 5)).collect()
}

fn sum(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

async fn all(mut reader: impl AsyncRead + Unpin) -> Vec<u8> {
    let mut bytes = Vec::new();
    reader.read_to_end(&mut bytes).await.unwrap();
    bytes
}

struct Cache(TempDir);

impl Cache {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    async fn fetch(&self, url: &Url, sha256: Option<&str>) -> anyhow::Result<CachedImage> {
        fetch_into(self.0.path(), url, sha256, &|_, _| {}).await
    }

    async fn refuses(&self, url: &Url, sha256: Option<&str>, reason: &str) {
        let message = format!("{:#}", self.fetch(url, sha256).await.unwrap_err());
        assert!(message.contains(reason) && !message.contains("secret"), "{message}");
        assert_eq!(self.files(), 0, "{message}");
    }

    fn files(&self) -> usize {
        self.0.path().read_dir().unwrap().count()
    }
}

#[tokio::test]
async fn compression_is_told_by_content_and_the_checksum_is_of_the_image() {
    let image = qcow2();
    let (front, back) = image.split_at(1000);
    for body in [
        image.clone(),
        all(GzipEncoder::new(&image[..])).await,
        all(GzipEncoder::new(front).chain(GzipEncoder::new(back))).await,
        all(XzEncoder::new(&image[..])).await,
        all(XzEncoder::new(front).chain(XzEncoder::new(back))).await,
    ] {
        let (cache, server, last) = (Cache::new(), Server::start(vec![ok(&body)]).await, Mutex::new(None));
        let progress = |done, total| *last.lock().unwrap() = Some((done, total));
        let fetched =
            fetch_into(cache.0.path(), &server.url, Some(&sum(&image).to_uppercase()), &progress).await.unwrap();
        assert_eq!((fetched.disk_format, fetched.size), ("qcow2", image.len() as u64));
        assert!(std::fs::read(fetched.path).unwrap() == image);
        assert_eq!(*last.lock().unwrap(), Some((body.len() as u64, Some(body.len() as u64))));
        assert!(server.requests.lock().unwrap()[0].starts_with("GET /disk.img?signature=secret "));
    }
}

#[tokio::test]
async fn a_checksummed_image_is_fetched_once_unless_its_copy_is_damaged() {
    let (cache, server, sha256) = (Cache::new(), Server::start(vec![ok(&qcow2())]).await, sum(&qcow2()));
    std::fs::write(cache.0.path().join("partial"), vec![1; 2 * CHUNK]).unwrap();
    let fetch = || cache.fetch(&server.url, Some(&sha256));
    let (first, second) = tokio::try_join!(fetch(), fetch()).unwrap();
    assert_eq!((&first, server.count(), cache.files()), (&second, 1, 1));

    std::fs::write(&first.path, "damaged").unwrap();
    assert_eq!((fetch().await.unwrap(), server.count()), (first, 2));
}

#[tokio::test]
async fn without_a_checksum_the_image_is_always_the_current_one() {
    let (cache, server) = (Cache::new(), Server::start(vec![ok(b"old"), ok(b"new")]).await);
    let (old, new) = (cache.fetch(&server.url, None).await.unwrap(), cache.fetch(&server.url, None).await.unwrap());
    assert_eq!([old, new].map(|image| std::fs::read_to_string(image.path).unwrap()), ["old", "new"]);
}

#[tokio::test]
async fn a_passing_fault_is_tried_again_and_a_lasting_one_is_not() {
    let server = Server::start(vec![reply("503 Busy", b""), cut(ok(&qcow2())), ok(&qcow2())]).await;
    assert_eq!(Cache::new().fetch(&server.url, None).await.unwrap().size, qcow2().len() as u64);

    let server = Server::start(vec![reply("404 Not Found", b"")]).await;
    Cache::new().refuses(&server.url, None, "404 Not Found").await;
    assert_eq!(server.count(), 1);
}

#[tokio::test]
async fn a_bad_download_leaves_nothing() {
    let image = qcow2();
    let (gzip, xz) = (all(GzipEncoder::new(&image[..])).await, all(XzEncoder::new(&image[..])).await);
    for (reply, sha256, reason) in [
        (ok(&image), Some(sum(b"other")), format!("its SHA-256 is {}", sum(&image)).as_str()),
        (ok(&gzip), Some(sum(&gzip)), "that of the decompressed image"),
        (ok(&image), Some("../x".into()), "64 hexadecimal digits"),
        (cut(ok(&image)), None, "cut short"),
        (ok(&cut(gzip)), None, "cut short"),
        (ok(&cut(xz)), None, "cut short"),
        (ok(b""), None, "it is empty"),
        (ok(b"<!DOCTYPE html><p>Please log in"), None, "it is a web page"),
        (ok(b"BZh91AY&SY"), None, "it is a bzip2 file"),
    ] {
        Cache::new().refuses(&Server::start(vec![reply]).await.url, sha256.as_deref(), reason).await;
    }
}

#[tokio::test]
async fn a_plain_file_is_used_where_it_is_and_a_compressed_one_is_cached() {
    let (cache, dir) = (Cache::new(), tempfile::tempdir().unwrap());
    let path = dir.path().join("my disk #1.qcow2");
    let url = Url::from_file_path(&path).unwrap();
    cache.refuses(&url, None, "No such file").await;
    cache.refuses(&Url::from_file_path(dir.path()).unwrap(), None, "not a file").await;

    let iso = [&vec![0; 0x8001][..], b"CD001"].concat();
    for (content, disk_format) in [(&b"no signature"[..], "raw"), (b"KDMV", "vmdk"), (&iso, "iso")] {
        std::fs::write(&path, content).unwrap();
        let expected = CachedImage { path: path.clone(), size: content.len() as u64, disk_format };
        assert_eq!(cache.fetch(&url, Some(&sum(content))).await.unwrap(), expected);
        cache.refuses(&url, Some(&sum(b"other")), "its SHA-256 is").await;
    }

    std::fs::write(&path, all(GzipEncoder::new(&qcow2()[..])).await).unwrap();
    assert_eq!(cache.fetch(&url, None).await.unwrap().path, cache.0.path().join(sum(&qcow2())));
}
