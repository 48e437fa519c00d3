//! One cloud's settings, merged from its profile, `clouds.yaml`, `secure.yaml`, its region and `OS_*` variables.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;
use url::Url;

use super::environment::{Entries, Environment};
use crate::Error;

/// Older spellings, and the keys that they stand for.
const SYNONYMS: [(&str, &str); 7] = [
    ("tenant_name", "project_name"),
    ("tenant_id", "project_id"),
    ("user_name", "username"),
    ("auth_token", "token"),
    ("auth_plugin", "auth_type"),
    ("default_domain_id", "default_domain"),
    ("timeout", "api_timeout"),
];

type Layer = BTreeMap<String, String>;

/// All the places that define clouds.
pub(super) struct Sources<'a> {
    environment: &'a Environment,
    clouds: Entries,
    secure: Entries,
}

#[derive(Default)]
pub(super) struct Settings {
    pub(super) name: String,
    /// Where the cloud is defined, for messages.
    pub(super) origin: String,
    general: Layer,
    auth: Layer,
}

impl<'a> Sources<'a> {
    pub(super) fn read(environment: &'a Environment) -> Result<Self, Error> {
        Ok(Self {
            environment,
            clouds: environment.entries("clouds", Some("OS_CLIENT_CONFIG_FILE"), "clouds")?,
            secure: environment.entries("secure", Some("OS_CLIENT_SECURE_FILE"), "clouds")?,
        })
    }

    /// The name of the cloud that an openrc file has defined, if one has.
    fn variables_cloud(&self) -> Option<&str> {
        self.environment.variable("OS_AUTH_URL")?;
        Some(self.environment.variable("OS_CLOUD_NAME").unwrap_or("envvars"))
    }

    pub(super) fn names(&self) -> Vec<String> {
        let in_files = self.clouds.by_name.keys().chain(self.secure.by_name.keys()).map(String::as_str);
        in_files.chain(self.variables_cloud()).collect::<BTreeSet<_>>().into_iter().map(str::to_owned).collect()
    }

    pub(super) fn settings(&self, wanted: Option<&str>) -> Result<Settings, Error> {
        let names = self.names();
        let only = (names.len() == 1).then(|| names[0].as_str());
        let name = wanted.or(self.environment.variable("OS_CLOUD")).or(self.variables_cloud()).or(only);
        let Some(name) = name.filter(|name| names.iter().any(|known| known == name)) else {
            return Err(self.no_such_cloud(name, &names));
        };
        let file = [&self.clouds, &self.secure].into_iter().find(|file| file.by_name.contains_key(name));
        let origin = file.and_then(|file| file.path.as_ref()).map(|path| path.display().to_string());
        let mut settings = Settings {
            name: name.to_owned(),
            origin: origin.unwrap_or_else(|| "the OS_* variables".to_owned()),
            ..Settings::default()
        };
        match (file, self.variables_cloud() == Some(name)) {
            (None, _) => settings.general = self.variables(),
            (Some(_), false) => self.merge_files(&mut settings)?,
            (Some(_), true) => return Err(settings.problem("the OS_* variables define it too; change OS_CLOUD_NAME")),
        }
        Ok(settings)
    }

    fn merge_files(&self, settings: &mut Settings) -> Result<(), Error> {
        let own = [&self.clouds, &self.secure].map(|file| file.by_name.get(&settings.name).unwrap_or(&Value::Null));
        let profile_name = own.iter().rev().find_map(|entry| entry["profile"].as_str().or(entry["cloud"].as_str()));
        let profile = match profile_name {
            Some(name) => self.environment.entries("clouds-public", None, "public-clouds")?.by_name.remove(name),
            None => None,
        };
        let entries: Vec<&Value> = profile.iter().chain(own).collect();
        for entry in &entries {
            settings.overlay(entry);
        }

        // Variables that were set for another cloud must not redirect this one, nor lend it their password.
        let is_selected = self.environment.variable("OS_CLOUD").is_none_or(|selected| selected == settings.name);
        let mut variables = if is_selected { self.variables() } else { Layer::new() };
        if let Some(their_url) = variables.get("auth_url") {
            let origin = |url: &str| Url::parse(url).ok().map(|url| url.origin());
            let same_login = settings.get("auth_url").and_then(origin) == origin(their_url)
                && settings.get("username") == variables.get("username").map(String::as_str);
            variables.retain(|key, _| same_login && key == "password");
        }

        // A profile's list of regions yields to the user's own choice.
        let listing = own.iter().rev().copied().chain(&profile).find(|entry| entry["regions"].is_array());
        let regions = listing.and_then(|entry| entry["regions"].as_array()).map_or(&[][..], Vec::as_slice);
        let is_binding = own.iter().any(|entry| entry["regions"].is_array());
        settings.enter_region(regions, variables.get("region_name"), is_binding)?;
        settings.general.extend(variables);

        if let (Some(name), None) = (profile_name, profile) {
            let missing = format!("profile \"{name}\" is not in a clouds-public.yaml");
            if settings.get("auth_url").is_none() {
                let hint = "vendor profiles are neither built in nor downloaded, so set auth.auth_url";
                return Err(settings.problem(&format!("{missing}; {hint}")));
            }
            tracing::warn!("cloud \"{}\": {missing}; going on without it", settings.name);
        }
        Ok(())
    }

    fn variables(&self) -> Layer {
        let variables = self.environment.variables.iter();
        layer(variables.filter_map(|(key, value)| Some((key.strip_prefix("OS_")?, value.as_str()))))
    }

    fn no_such_cloud(&self, name: Option<&str>, names: &[String]) -> Error {
        let place = if let Some(path) = &self.clouds.path {
            format!("in {}", path.display())
        } else {
            let dirs: Vec<_> = self.environment.search_dirs().iter().map(|dir| dir.display().to_string()).collect();
            format!("(there is no clouds.yaml in {})", dirs.join(", "))
        };
        let choices = names.join(", ");
        let hint = match self.variables_cloud() {
            _ if names.is_empty() => {
                "download a clouds.yaml from your cloud's dashboard, or source its openrc file".into()
            }
            Some(variables) => format!("the clouds are: {choices} (\"{variables}\" is the OS_* variables)"),
            None => format!("the clouds are: {choices}"),
        };
        Error::Credentials(match name {
            Some(name) => format!("cloud \"{name}\" is not defined {place}; {hint}"),
            None if names.is_empty() => format!("no cloud is defined {place}; {hint}"),
            None => format!("no cloud was chosen; name one or set OS_CLOUD; {hint}"),
        })
    }
}

impl Settings {
    /// A key inside `auth` wins over the same key outside it.
    pub(super) fn get(&self, key: &str) -> Option<&str> {
        self.auth.get(key).or(self.general.get(key)).map(String::as_str)
    }

    pub(super) fn problem(&self, what: &str) -> Error {
        Error::Credentials(format!("cloud \"{}\" in {}: {what}", self.name, self.origin))
    }

    fn overlay(&mut self, entry: &Value) {
        let scalars = |map: &Value| {
            let fields = map.as_object().into_iter().flatten();
            layer(fields.filter_map(|(key, value)| Some((key.as_str(), value.as_str()?))))
        };
        self.general.extend(scalars(entry));
        self.auth.extend(scalars(&entry["auth"]));
    }

    fn enter_region(&mut self, regions: &[Value], chosen: Option<&String>, is_binding: bool) -> Result<(), Error> {
        let listed: Vec<_> =
            regions.iter().filter_map(|region| Some((region.as_str().or(region["name"].as_str())?, region))).collect();
        let chosen = chosen.map(String::as_str).or(self.get("region_name")).or(listed.first().map(|(name, _)| *name));
        let Some(chosen) = chosen.map(str::to_owned) else { return Ok(()) };
        match listed.iter().find(|(name, _)| *name == chosen) {
            Some((_, region)) => self.overlay(&region["values"]),
            None if is_binding && !listed.is_empty() => {
                let names: Vec<_> = listed.iter().map(|(name, _)| *name).collect();
                return Err(
                    self.problem(&format!("region \"{chosen}\" is not among its regions: {}", names.join(", ")))
                );
            }
            None => {}
        }
        self.general.insert("region_name".into(), chosen);
        Ok(())
    }
}

/// Brings keys to one spelling and drops empty values.
fn layer<'a>(pairs: impl Iterator<Item = (&'a str, &'a str)>) -> Layer {
    let filled = pairs.filter(|(_, value)| !value.is_empty());
    let mut layer: Layer =
        filled.map(|(key, value)| (key.to_lowercase().replace('-', "_"), value.to_owned())).collect();
    for (old, new) in SYNONYMS {
        if let Some(value) = layer.remove(old) {
            layer.entry(new.to_owned()).or_insert(value);
        }
    }
    let interfaces = layer
        .iter()
        .filter_map(|(key, value)| Some((format!("{}interface", key.strip_suffix("endpoint_type")?), value.clone())));
    layer.extend(interfaces.collect::<Vec<_>>());
    layer
}
