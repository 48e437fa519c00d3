//! Reading others' certificates, and kubelets' requests for them.

use std::net::IpAddr;

use jiff::Timestamp;
use pem::{EncodeConfig, LineEnding, Pem};
use x509_parser::oid_registry::{OID_X509_COMMON_NAME, OID_X509_ORGANIZATION_NAME};
use x509_parser::prelude::{
    FromDer, GeneralName, ParsedCriAttribute, ParsedExtension, X509Certificate, X509CertificationRequest,
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Certificate {
    der: Vec<u8>,
    pub expires: Timestamp,
}

impl Certificate {
    pub(super) fn pem(&self) -> String {
        let unix = EncodeConfig::new().set_line_ending(LineEnding::LF);
        pem::encode_config(&Pem::new("CERTIFICATE", self.der.clone()), unix)
    }
}

/// Those in a PEM text. Whatever else it holds is passed over.
pub fn certificates(text: &[u8]) -> Vec<Certificate> {
    let read = |block: Pem| {
        let (_, parsed) = X509Certificate::from_der(block.contents()).ok()?;
        let expires = Timestamp::from_second(parsed.validity().not_after.timestamp()).unwrap_or(Timestamp::MAX);
        Some(Certificate { der: block.into_contents(), expires })
    };
    pem::parse_many(text).unwrap_or_default().into_iter().filter_map(read).collect()
}

/// A request for the identity of one node, and for no other.
#[derive(Debug, PartialEq, Eq)]
pub struct NodeRequest {
    pub node: String,
    pub names: Vec<String>,
    pub addresses: Vec<IpAddr>,
}

impl NodeRequest {
    /// Refuses all that a kubelet would not ask for, so that nothing gets signed unread.
    pub fn parse(text: &[u8]) -> Result<Self, &'static str> {
        const UNREADABLE: &str = "it is not one readable request";
        const MORE: &str = "it asks for more than host names and addresses";
        let [block] = &pem::parse_many(text).map_err(|_| UNREADABLE)?[..] else { return Err(UNREADABLE) };
        let (_, request) = X509CertificationRequest::from_der(block.contents()).map_err(|_| UNREADABLE)?;
        let content = &request.certification_request_info;

        let subject: Vec<_> = content.subject.iter_attributes().collect();
        let value = |kind| subject.iter().find(|part| *part.attr_type() == kind)?.as_str().ok();
        let is_plain = subject.len() == 2 && value(OID_X509_ORGANIZATION_NAME) == Some("system:nodes");
        let node = value(OID_X509_COMMON_NAME).and_then(|name| name.strip_prefix("system:node:"));
        let node = node.filter(|_| is_plain).ok_or("its subject is not that of a node")?;

        let mut this = Self { node: node.to_owned(), names: Vec::new(), addresses: Vec::new() };
        for attribute in content.iter_attributes() {
            let ParsedCriAttribute::ExtensionRequest(asked) = attribute.parsed_attribute() else { return Err(MORE) };
            for extension in &asked.extensions {
                let ParsedExtension::SubjectAlternativeName(list) = extension.parsed_extension() else {
                    return Err(MORE);
                };
                for name in &list.general_names {
                    match name {
                        GeneralName::DNSName(name) => this.names.push((*name).to_owned()),
                        GeneralName::IPAddress(bytes) => this.addresses.push(address(bytes).ok_or(UNREADABLE)?),
                        _ => return Err(MORE),
                    }
                }
            }
        }
        Ok(this)
    }
}

fn address(bytes: &[u8]) -> Option<IpAddr> {
    <[u8; 4]>::try_from(bytes).map(IpAddr::from).or_else(|_| <[u8; 16]>::try_from(bytes).map(IpAddr::from)).ok()
}
