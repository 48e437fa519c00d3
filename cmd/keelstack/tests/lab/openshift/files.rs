//! Files in the shape that `openshift-install create ignition-configs` gives them. They hold no release.

use std::fs;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, date_time_ymd};
use serde_json::{Value, json};

pub const PASSWORD: &str = "Qx7kP-2mZr9-Lw4Tn-8vB3c";
pub const ADOPTED: [&str; 6] =
    ["bootstrap.ign", "master.ign", "worker.ign", "metadata.json", "auth/kubeconfig", "auth/kubeadmin-password"];

pub struct Files {
    pub infra_id: String,
    pub domain: String,
    /// Stands for all of the cluster's CAs.
    pub ca: CertifiedIssuer<'static, KeyPair>,
    pub bootstrap: Value,
    pub master: Value,
    pub worker: Value,
}

pub fn data_url(content: &str) -> String {
    format!("data:text/plain;charset=utf-8;base64,{}", BASE64_STANDARD.encode(content))
}

impl Files {
    /// From the config as `openshift-install` got it, with the Machines and MachineSets taken out.
    pub fn new(config: &str) -> Self {
        let mut config: Value = serde_yaml::from_str(config).unwrap();
        config["pullSecret"] = "".into();
        let platform = config["platform"]["openstack"].as_object_mut().unwrap();
        platform.retain(|key, _| !key.ends_with("FloatingIP"));
        let vip = platform.entry("apiVIPs").or_insert(json!(["10.0.0.5"]))[0].as_str().unwrap().to_owned();
        let (name, base) = (config["metadata"]["name"].as_str().unwrap(), config["baseDomain"].as_str().unwrap());
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, "root-ca");
        let ca = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
        let pointer = |role| {
            json!({"ignition": {
                "version": "3.2.0",
                "config": {"merge": [{"source": format!("https://{vip}:22623/config/{role}")}]},
                "security": {"tls": {"certificateAuthorities": [{"source": data_url(&ca.pem())}]}},
            }})
        };
        let user = json!({"name": "core", "sshAuthorizedKeys": config["sshKey"].as_str().as_slice()});
        let mut this = Self {
            infra_id: format!("{name}-{:05x}", fastrand::u32(..1 << 20)),
            domain: format!("{name}.{base}"),
            bootstrap: json!({"ignition": {"version": "3.2.0"}, "passwd": {"users": [user]}, "storage": {"files": []}}),
            master: pointer("master"),
            worker: pointer("worker"),
            ca,
        };
        for name in ["root-ca", "kube-apiserver-lb-ca-bundle"] {
            this.add(&format!("/opt/openshift/tls/{name}.crt"), &this.ca.pem());
        }
        let status = json!({"status": {"infrastructureName": this.infra_id}});
        this.add_object("config.openshift.io/v1", "Infrastructure", "cluster", status);
        let record = json!({"data": {"install-config": serde_yaml::to_string(&config).unwrap()}});
        this.add_object("v1", "ConfigMap", "cluster-config-v1", record);
        let mut random = fastrand::Rng::with_seed(7);
        this.add("/opt/openshift/payload", &(0..230_000).map(|_| random.alphanumeric()).collect::<String>());
        this
    }

    pub fn add(&mut self, path: &str, content: &str) {
        let file = json!({"path": path, "mode": 0o555, "overwrite": true, "contents": {"source": data_url(content)}});
        self.bootstrap["storage"]["files"].as_array_mut().unwrap().push(file);
    }

    pub fn add_object(&mut self, version: &str, kind: &str, name: &str, mut object: Value) {
        (object["apiVersion"], object["kind"], object["metadata"]["name"]) = (version.into(), kind.into(), name.into());
        self.add(&format!("/opt/openshift/manifests/{kind}-{name}.yaml"), &serde_yaml::to_string(&object).unwrap());
    }

    pub fn add_machine_set(&mut self, replicas: u32, image: &str) {
        let spec = json!({"replicas": replicas, "template": {"spec": {"providerSpec": {"value": {"image": image}}}}});
        let name = format!("{}-worker-0", self.infra_id);
        self.add_object("machine.openshift.io/v1beta1", "MachineSet", &name, json!({"spec": spec}));
    }

    pub fn add_expired_certificate(&mut self) {
        let mut params = CertificateParams::default();
        params.not_after = date_time_ymd(2020, 1, 2);
        let certificate = params.signed_by(&KeyPair::generate().unwrap(), &self.ca).unwrap();
        self.add("/opt/openshift/tls/kubelet-signer.crt", &certificate.pem());
    }

    /// A certificate and its key, for the API's name and for an administrator alike.
    pub fn issue(&self) -> (String, String) {
        let key = KeyPair::generate().unwrap();
        let mut params = CertificateParams::new([format!("api.{}", self.domain)]).unwrap();
        params.distinguished_name.push(DnType::OrganizationName, "system:masters");
        (params.signed_by(&key, &self.ca).unwrap().pem(), key.serialize_pem())
    }

    pub fn write(&self, directory: &Path) {
        let (id, (certificate, key)) = (&self.infra_id, self.issue());
        let metadata = json!({
            "clusterName": self.domain.split('.').next(),
            "infraID": id,
            "openstack": {"cloud": "lab", "identifier": {"openshiftClusterID": id}},
            "fieldOfANewerRelease": true,
        });
        let [ca, certificate, key] = [self.ca.pem(), certificate, key].map(|pem| BASE64_STANDARD.encode(pem));
        let server = format!("https://api.{}:6443", self.domain);
        let kubeconfig = json!({
            "clusters": [{"name": "demo", "cluster": {"server": server, "certificate-authority-data": ca}}],
            "users": [{"name": "admin", "user": {"client-certificate-data": certificate, "client-key-data": key}}],
            "contexts": [{"name": "admin", "context": {"cluster": "demo", "user": "admin"}}],
            "current-context": "admin",
        });
        let json = [&self.bootstrap, &self.master, &self.worker, &metadata].map(Value::to_string);
        let contents = json.into_iter().chain([serde_yaml::to_string(&kubeconfig).unwrap(), PASSWORD.to_owned()]);
        fs::create_dir_all(directory.join("auth")).unwrap();
        for (name, content) in ADOPTED.iter().zip(contents) {
            fs::write(directory.join(name), content).unwrap();
        }
    }
}
