//! A private CA, with certificates for the proxy and its client.

use std::sync::Arc;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio_rustls::{
    TlsAcceptor,
    rustls::{RootCertStore, ServerConfig, pki_types::PrivateKeyDer, server::WebPkiClientVerifier},
};

use crate::support::LAB_ADDRESS;

#[derive(Clone, Copy, PartialEq)]
pub enum Tls {
    /// Under a private CA.
    Private,
    /// The same, and only for clients that show a certificate.
    Mutual,
    /// The server shows the CA's own certificate, as from `openssl req -x509`.
    SelfSigned,
}

pub(super) struct Pki {
    pub(super) acceptor: TlsAcceptor,
    /// `cacert`, and perhaps `cert` and `key`, for a clouds.yaml entry.
    pub(super) settings: Value,
    _files: TempDir,
}

impl Pki {
    #[expect(deprecated, reason = "these builders take the provider that the product installs")]
    pub(super) fn new(kind: Tls) -> Self {
        openstack_client::install_tls_provider();
        let mut params = CertificateParams::new([LAB_ADDRESS.to_owned()]).unwrap();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, "The lab's private CA");
        let ca = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
        let issue = |name: &str| {
            let key = KeyPair::generate().unwrap();
            let mut params = CertificateParams::new([name.to_owned()]).unwrap();
            params.use_authority_key_identifier_extension = true;
            (params.signed_by(&key, &ca).unwrap(), key)
        };

        let files = tempfile::tempdir().unwrap();
        let mut settings = json!({});
        let mut save = |key: &str, pem: String| {
            let path = files.path().join(format!("{key}.pem"));
            std::fs::write(&path, pem).unwrap();
            settings[key] = json!(path);
        };
        save("cacert", ca.pem());
        let builder = if kind == Tls::Mutual {
            let (certificate, key) = issue("client");
            save("cert", certificate.pem());
            save("key", key.serialize_pem());
            let mut roots = RootCertStore::empty();
            roots.add(ca.der().clone()).unwrap();
            ServerConfig::builder()
                .with_client_cert_verifier(WebPkiClientVerifier::builder(roots.into()).build().unwrap())
        } else {
            ServerConfig::builder().with_no_client_auth()
        };
        let (certificate, key) = issue(LAB_ADDRESS);
        let (certificate, key) = if kind == Tls::SelfSigned { (ca.der(), ca.key()) } else { (certificate.der(), &key) };
        let config =
            builder.with_single_cert(vec![certificate.clone()], PrivateKeyDer::Pkcs8(key.serialize_der().into()));
        Self { acceptor: Arc::new(config.unwrap()).into(), settings, _files: files }
    }
}
