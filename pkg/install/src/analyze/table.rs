//! The diagnoses of `data/diagnoses.yaml`, and how they are matched.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Deserializer};

use super::clues::{Clue, Source};

pub(super) static TABLE: LazyLock<Vec<Diagnosis>> = LazyLock::new(|| {
    serde_yaml::from_str(include_str!("../../../../data/diagnoses.yaml")).expect("the built-in diagnoses are valid")
});

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Diagnosis {
    pub id: String,
    cause: String,
    pub advice: String,
    #[serde(default)]
    pub certain: bool,
    signs: Vec<Sign>,
    #[serde(default)]
    unless: Vec<Sign>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Sign {
    #[serde(rename = "in")]
    sources: Vec<Source>,
    #[serde(deserialize_with = "pattern")]
    matches: Regex,
    #[serde(default)]
    masters: bool,
    #[serde(default)]
    shared: bool,
}

fn pattern<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Regex, D::Error> {
    Regex::new(&String::deserialize(deserializer)?).map_err(serde::de::Error::custom)
}

impl Diagnosis {
    pub fn cause(&self, nodes: &str) -> String {
        self.cause.replace("{nodes}", nodes)
    }

    pub fn shows_at_boot(&self, line: &str) -> bool {
        self.signs.iter().any(|sign| sign.sources.contains(&Source::Boot) && sign.matches.is_match(line))
    }

    /// The clues for each sign, if the diagnosis fits.
    pub fn evidence<'a>(&self, clues: &'a [Clue]) -> Option<Vec<Vec<&'a Clue>>> {
        let found = |sign: &Sign| Some(sign.find(clues)).filter(|found| !found.is_empty());
        if self.unless.iter().any(|sign| found(sign).is_some()) { None } else { self.signs.iter().map(found).collect() }
    }
}

impl Sign {
    /// At most one for each node.
    fn find<'a>(&self, clues: &'a [Clue]) -> Vec<&'a Clue> {
        let applies =
            |clue: &&Clue| self.sources.contains(&clue.source) && (!self.masters || clue.node.contains("-master-"));
        let mut found: Vec<_> = clues.iter().filter(applies).filter(|clue| self.matches.is_match(&clue.text)).collect();
        if self.shared {
            let group = |clue: &'a Clue| Some(self.matches.captures(&clue.text)?.get(1)?.as_str());
            let mut nodes = BTreeMap::<_, BTreeSet<_>>::new();
            for clue in &found {
                nodes.entry(group(clue)).or_default().insert(&clue.node);
            }
            let shared = nodes.into_iter().find(|(_, nodes)| nodes.len() > 1).map(|(text, _)| text);
            found.retain(|clue| Some(group(clue)) == shared);
        }
        found.sort_by_key(|clue| (&clue.node, self.sources.iter().position(|source| *source == clue.source)));
        found.dedup_by_key(|clue| &clue.node);
        found
    }
}
