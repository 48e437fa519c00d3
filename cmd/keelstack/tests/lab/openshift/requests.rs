//! Kubelets' certificate requests, honest and forged.

use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::{CertificateParams, DistinguishedName, DnType, KeyPair, SanType};
use reqwest::Method;
use serde_json::{Value, json};

use super::address;
use super::operators::Operators;
use crate::support::text;

const PATH: &str = "apis/certificates.k8s.io/v1/certificatesigningrequests";
const BOOTSTRAPPER: &str = "system:serviceaccount:openshift-machine-config-operator:node-bootstrapper";

pub struct Request {
    user: String,
    signer: &'static str,
    usages: Vec<&'static str>,
    params: CertificateParams,
}

impl Request {
    pub fn client(node: &str) -> Self {
        let mut params = CertificateParams::default();
        params.distinguished_name = DistinguishedName::new();
        params.distinguished_name.push(DnType::OrganizationName, "system:nodes");
        params.distinguished_name.push(DnType::CommonName, format!("system:node:{node}"));
        let (signer, usages) =
            ("kubernetes.io/kube-apiserver-client-kubelet", vec!["digital signature", "client auth"]);
        Self { user: BOOTSTRAPPER.to_owned(), signer, usages, params }
    }

    pub fn serving(server: &Value) -> Self {
        let node = text(&server["name"]);
        let (signer, usages) = ("kubernetes.io/kubelet-serving", vec!["digital signature", "server auth"]);
        Self { user: format!("system:node:{node}"), signer, usages, ..Self::client(node) }
            .naming(node)
            .naming(address(server))
    }

    fn naming(mut self, host: &str) -> Self {
        self.params.subject_alt_names.extend(CertificateParams::new([host.to_owned()]).unwrap().subject_alt_names);
        self
    }

    fn with(mut self, edit: impl FnOnce(&mut Self)) -> Self {
        edit(&mut self);
        self
    }

    pub fn send(&self, operators: &Operators, name: &str) {
        let pem = self.params.serialize_request(&KeyPair::generate().unwrap()).unwrap().pem().unwrap();
        let spec = json!({"request": BASE64_STANDARD.encode(pem), "signerName": self.signer, "usages": self.usages});
        let mut request = operators.request(Method::POST, PATH).header("impersonate-user", &self.user);
        if self.user.starts_with("system:node:") {
            request = request.header("impersonate-group", "system:nodes");
        }
        Operators::send(request.json(&json!({"metadata": {"name": name}, "spec": spec})));
    }
}

/// Each with its name and the reason to leave it, while `joined` is a node and `new` is not yet one.
pub fn forgeries(joined: &Value, new: &Value) -> Vec<(&'static str, Request, &'static str)> {
    let (client, serving) = (|| Request::client(text(&new["name"])), || Request::serving(new));
    let subject = |kind, value: &'static str| move |it: &mut Request| it.params.distinguished_name.push(kind, value);
    let uri = SanType::URI("spiffe://example.com/admin".try_into().unwrap());
    let bootstrap = text(&new["name"]).replace("worker-0", "bootstrap");
    vec![
        ("stranger", Request::client("stranger"), "is no running server that keelstack made"),
        ("bootstrap", Request::client(&bootstrap), "is no running server that keelstack made"),
        ("twin", Request::client(text(&joined["name"])), "has joined already"),
        ("requester", client().with(|it| it.user = "mallory".into()), "only the node bootstrapper"),
        ("group", client().with(subject(DnType::OrganizationName, "system:masters")), "not that of a node"),
        ("subject", client().with(subject(DnType::OrganizationalUnitName, "more")), "not that of a node"),
        ("signer", client().with(|it| it.signer = "kubernetes.io/kube-apiserver-client"), "not a kubelet's"),
        ("usage", client().with(|it| it.usages.push("cert sign")), "its usages"),
        ("hosts", client().naming("example.com"), "names no hosts"),
        ("neighbour", serving().with(|it| it.user = Request::serving(joined).user), "may ask"),
        ("address", serving().naming(address(joined)), "is not an address of"),
        ("name", serving().naming("kubernetes.default"), "is not the name of"),
        ("uri", serving().with(|it| it.params.subject_alt_names.push(uri)), "more than host names"),
    ]
}

/// The requests that have any verdict, by name.
pub fn decided(operators: &Operators) -> Vec<String> {
    let list = Operators::send(operators.request(Method::GET, PATH));
    let decided = list["items"].as_array().unwrap().iter().filter(|it| it["status"]["conditions"].is_array());
    let name =
        |it: &Value| format!("{} {}", text(&it["status"]["conditions"][0]["type"]), text(&it["metadata"]["name"]));
    decided.map(name).collect()
}
