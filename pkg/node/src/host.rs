//! The user data of plain hosts.

use std::collections::BTreeMap;

use keelstack_config::{User, UserDataFormat};
use serde_json::json;

use crate::description::{self, Description, File};
use crate::user_data::encoded_size;
use crate::{USER_DATA_LIMIT, cloud_config, ignition, template};

/// What a host does at its first boot.
#[derive(Clone, Debug)]
pub enum FirstBoot {
    /// Written in the format that the image turns out to read.
    Users(Vec<User>),
    Own(Vec<u8>),
}

impl FirstBoot {
    /// The user's own file, if a machine could use it.
    pub fn own(bytes: Vec<u8>) -> Result<Self, String> {
        let text = String::from_utf8_lossy(&bytes);
        if text.starts_with("#cloud-config") {
            serde_yaml::from_str::<serde_yaml::Value>(&text).map_err(|error| format!("is not valid YAML: {error}"))?;
        } else if text.trim_start().starts_with('{') {
            serde_json::from_str::<serde_json::Value>(&text).map_err(|error| format!("is not valid JSON: {error}"))?;
        } else if !["#", "Content-Type:", "MIME-Version:"].iter().any(|start| text.starts_with(start)) {
            return Err("would be ignored: it must start with #cloud-config or #!, or be Ignition's JSON".to_owned());
        }
        if encoded_size(&bytes) > USER_DATA_LIMIT {
            return Err(format!("is {} bytes in base64, and the limit is {USER_DATA_LIMIT}", encoded_size(&bytes)));
        }
        Ok(Self::Own(bytes))
    }

    pub fn from_template(text: &str, name: &str, variables: &BTreeMap<String, String>) -> Result<Self, String> {
        let mut values = json!({ "name": name });
        for (key, value) in variables {
            values[key] = json!(value);
        }
        Self::own(template::try_render(text, &values)?.into_bytes())
    }

    /// The data and its format, which for users is `format`. With `keeps_default_user`, cloud-init also makes the
    /// image's own account, which is the one that gets a keypair.
    pub fn render(&self, machine: &str, format: UserDataFormat, keeps_default_user: bool) -> (Vec<u8>, UserDataFormat) {
        let users = match self {
            Self::Own(bytes) if bytes.trim_ascii_start().starts_with(b"{") => {
                return (bytes.clone(), UserDataFormat::Ignition);
            }
            Self::Own(bytes) => return (bytes.clone(), UserDataFormat::CloudInit),
            Self::Users(users) => users,
        };
        let sudoers: Vec<_> = users.iter().filter(|user| user.sudo).map(|user| user.name.as_str()).collect();
        let mut files = vec![File::new("/etc/hostname", format!("{machine}\n"))];
        files.extend((!sudoers.is_empty()).then(|| File::sudoers(&sudoers)));
        let user = |User { name, groups, shell, ssh_keys, .. }| description::User { name, groups, shell, ssh_keys };
        let users = users.iter().cloned().map(user).collect();
        let description = Description { users, keeps_default_user, files, units: Vec::new() };
        let text = match format {
            UserDataFormat::CloudInit => cloud_config::render(&description),
            UserDataFormat::Ignition => ignition::render(&description),
        };
        (text.into_bytes(), format)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rendered(template: &str, value: &str) -> Result<String, String> {
        let boot = FirstBoot::from_template(template, "web", &[("motd".to_owned(), value.to_owned())].into())?;
        Ok(String::from_utf8(boot.render("", UserDataFormat::CloudInit, false).0).unwrap())
    }

    #[test]
    fn a_quoted_variable_stays_text() {
        let value = "a: {{ b }}\n\"c\"";
        let text = rendered("#cloud-config\n{{ name }}: {{ motd | quote }}\n", value).unwrap();
        assert_eq!(serde_yaml::from_str::<serde_json::Value>(&text).unwrap(), json!({ "web": value }));
    }

    #[test]
    fn what_no_machine_could_use_is_refused() {
        for (template, words) in [
            ("#cloud-config\na: {{ typo }}", "typo"),
            ("#cloud-config\na: [", "not valid YAML"),
            ("users: []", "must start with"),
            (&"#".repeat(50_000), "limit"),
        ] {
            assert!(rendered(template, "").unwrap_err().contains(words), "{words}");
        }
    }
}
