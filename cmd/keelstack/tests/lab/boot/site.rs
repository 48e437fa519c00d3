//! A site's own servers: HAProxy as the cluster's balancer, and mirrors under a private CA that only a proxy reaches.

use std::{
    collections::BTreeSet,
    fs,
    io::{self, BufRead, BufReader, Write},
    net::{Shutdown, TcpListener, TcpStream},
    os::unix::net::UnixStream,
    path::Path,
    process::Command,
    sync::{Arc, Mutex},
};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use tempfile::TempDir;

use crate::support::*;

/// The lab's own address on the network `external`.
pub const BALANCER: &str = "203.0.113.1";
/// No DNS server knows these.
pub const FILES: &str = "files.site.test";
pub const REGISTRY: &str = "registry.site.test";
/// The same registry, for those who log in.
pub const PRIVATE: &str = "private.site.test";
pub const PRIVATE_AUTH: &str = "bWU6cmVnaXN0cnktb3BlbmVy";

pub struct Site {
    pub ca: String,
    pub proxy_url: String,
    asked: Arc<Mutex<BTreeSet<String>>>,
    _haproxy: Running,
    _files: TempDir,
}

impl Site {
    /// The balancer forwards the API and ingress to `node`.
    pub fn start(node: &str) -> Self {
        let files = tempfile::tempdir().unwrap();
        let (ca, certificate_and_key) = certificates();
        fs::write(files.path().join("mirror.pem"), certificate_and_key).unwrap();
        let root = files.path().display();
        let login =
            format!(" mode http\n http-request auth unless {{ req.hdr(authorization) -m end {PRIVATE_AUTH} }}\n");
        let mirrors = [(FILES, 8000, ""), (PRIVATE, 5001, &login), (REGISTRY, 5001, "")].map(|(name, port, more)| {
            format!(
                "listen {name}\n bind {root}/{name} ssl crt {root}/mirror.pem\n server lab {LAB_ADDRESS}:{port}\n{more}"
            )
        });
        let balanced = [6443, 80, 443]
            .map(|port| format!("listen port-{port}\n bind {BALANCER}:{port}\n server node {node}:{port}\n"));
        let defaults = "global\n maxconn 500\n\
                        defaults\n mode tcp\n timeout connect 1s\n timeout client 1h\n timeout server 1h\n";
        let config = files.path().join("haproxy.cfg");
        fs::write(&config, [defaults, &mirrors.concat(), &balanced.concat()].concat()).unwrap();
        let haproxy = Running::start(Command::new("haproxy").arg("-db").arg("-f").arg(config));
        eventually("HAProxy to listen", || UnixStream::connect(files.path().join(REGISTRY)).is_ok());

        let listener = TcpListener::bind((LAB_ADDRESS, 0)).unwrap();
        let proxy_url = format!("http://{}", listener.local_addr().unwrap());
        let asked = Arc::default();
        let (record, sockets) = (Arc::clone(&asked), files.path().to_owned());
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let (record, sockets) = (Arc::clone(&record), sockets.clone());
                std::thread::spawn(move || tunnel(&client, &sockets, &record));
            }
        });
        Self { ca, proxy_url, asked, _haproxy: haproxy, _files: files }
    }

    /// Every `host:port` that the proxy was asked for.
    pub fn proxied(&self) -> Vec<String> {
        self.asked.lock().unwrap().iter().cloned().collect()
    }
}

/// Serves one CONNECT request, and only to a mirror.
fn tunnel(mut client: &TcpStream, sockets: &Path, asked: &Mutex<BTreeSet<String>>) -> io::Result<()> {
    let mut reader = BufReader::new(client);
    let head: Vec<_> = (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let Some(target) = head.first().and_then(|line| line.split(' ').nth(1)) else { return Ok(()) };
    asked.lock().unwrap().insert(target.to_owned());
    let Some(host) = target.strip_suffix(":443").filter(|host| [FILES, PRIVATE, REGISTRY].contains(host)) else {
        return client.write_all(b"HTTP/1.1 403 Forbidden\r\n\r\n");
    };
    let mirror = UnixStream::connect(sockets.join(host))?;
    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
    std::thread::scope(|scope| {
        scope.spawn(|| io::copy(&mut reader, &mut &mirror).and(mirror.shutdown(Shutdown::Write)));
        io::copy(&mut &mirror, &mut client).and(client.shutdown(Shutdown::Write))
    })
}

/// A CA, and the mirrors' certificate with its key.
pub fn certificates() -> (String, String) {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.distinguished_name.push(DnType::CommonName, "The site's CA");
    let ca = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
    let key = KeyPair::generate().unwrap();
    let params = CertificateParams::new([FILES, PRIVATE, REGISTRY].map(String::from)).unwrap();
    (ca.pem(), params.signed_by(&key, &ca).unwrap().pem() + &key.serialize_pem())
}
