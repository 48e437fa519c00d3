//! The marks of ownership. Domains and networks have metadata; volumes and reservations have only their names.

use keelstack_config::{Image, InfraId};
use sha2::{Digest, Sha256};

pub const NAMESPACE: &str = "urn:keelstack:owner:1";
/// The serial number of the drive that has a master's keys. Guests see at most 20 characters of one.
pub const KEYS_SERIAL: &str = "keelstack-keys";
pub const KEYS_TARGET: &str = "vdc";

pub const SEED: &str = "iso";
pub const IGNITION: &str = "ign";
pub const KEYS: &str = "keys";
pub const CONSOLE: &str = "console";
const BASE: &str = "base";
/// An empty volume that says that an upload has ended.
const COMPLETE: &str = "complete";
const ENDINGS: [&str; 8] = ["qcow2", "raw", SEED, IGNITION, KEYS, CONSOLE, BASE, COMPLETE];

/// `machine` is the domain's name. No infra ID has an underscore, so no other can come by the result.
pub fn volume(id: &InfraId, machine: &str, ending: &str) -> String {
    format!("{id}_{}.{ending}", machine.strip_prefix(&format!("{id}-")).unwrap_or(machine))
}

/// An image's volume, and the one that says that it is whole.
pub fn base(id: &InfraId, image: &Image) -> [String; 2] {
    let digest = hex::encode(&Sha256::digest(image.to_string())[..6]);
    [BASE, COMPLETE].map(|ending| volume(id, &digest, ending))
}

/// If the whole of a name is one that we give, the machine that the volume is for; for an image, `None` again.
#[expect(clippy::option_option, reason = "whether it is ours, and whose")]
pub fn machine_of(id: &InfraId, volume: &str) -> Option<Option<String>> {
    let (owner, rest) = volume.split_once('_')?;
    let (stem, ending) = rest.split_once('.')?;
    // virtlogd keeps older parts of a long console under numbers.
    let is_old_console = ending.strip_prefix("console.").is_some_and(|number| number.parse::<u8>().is_ok());
    let is_label = !stem.is_empty() && stem.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
    (owner == id.as_str() && is_label && (ENDINGS.contains(&ending) || is_old_console))
        .then(|| (![BASE, COMPLETE].contains(&ending)).then(|| format!("{id}-{stem}")))
}

/// A reservation is ours if it has the address that follows from the infra ID and its own name.
pub fn mac(id: &InfraId, machine: &str) -> String {
    let digest = Sha256::digest(format!("{id}/{machine}"));
    digest[..5].iter().fold("52".to_owned(), |text, byte| format!("{text}:{byte:02x}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_volume_is_ours_by_its_whole_name() {
        let id: InfraId = "demo-abcde".parse().unwrap();
        let name = volume(&id, "demo-abcde-web", CONSOLE);
        for ours in [name.clone(), format!("{name}.0")] {
            assert_eq!(machine_of(&id, &ours), Some(Some("demo-abcde-web".to_owned())));
        }
        for other in
            ["demo-abcde-web.qcow2", "demo-abcde2_web.qcow2", "demo-abcde_web.qcow2.bak", "demo-abcde_my disk.raw"]
        {
            assert_eq!(machine_of(&id, other), None, "{other}");
        }
    }
}
