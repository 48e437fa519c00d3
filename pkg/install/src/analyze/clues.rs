//! The few lines of a bundle that a diagnosis can rest on.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read};

use keelstack_node::Progress;
use serde::Deserialize;

use super::services::Services;
use super::table::TABLE;
use crate::gather::layout;
use crate::gather::lines::Lines;

const EMPTY_CONSOLE: &str = "(empty)";
const LONGEST_CLUE: usize = 700;
/// Far above what a real cluster yields. It bounds the memory that any bundle can take.
const MOST_CLUES: usize = 100_000;

/// `data/diagnoses.yaml` describes each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Source {
    Servers,
    Nodes,
    Pods,
    Missing,
    Probes,
    Report,
    Boot,
    Services,
    Operators,
}

#[derive(Clone, Debug)]
pub(super) struct Clue {
    pub source: Source,
    /// Empty if the line is about no one node.
    pub node: String,
    pub file: String,
    /// From 1. An empty file has none.
    pub line: Option<usize>,
    pub text: String,
}

impl Clue {
    /// Of a table's row.
    pub fn cell(&self, index: usize) -> &str {
        self.text.split("  ").nth(index).unwrap_or_default()
    }
}

/// A bundle may come from anyone, and its text goes to a terminal.
pub(super) fn printable(text: &str) -> String {
    text.trim().chars().filter(|c| !c.is_control()).take(LONGEST_CLUE).collect()
}

#[derive(Default)]
pub(super) struct Clues {
    pub all: Vec<Clue>,
    /// The last line of each console.
    pub last_words: BTreeMap<String, String>,
    pub is_ours: bool,
    /// Present if the bundle has anything of the services of a bootstrap machine.
    services: Option<Services>,
}

impl Clues {
    pub fn read(&mut self, path: &str, content: &mut dyn Read) -> io::Result<()> {
        if layout::service_of_records(path).is_some() || path == "bootstrap/journals/bootkube.log" {
            // `openshift-install`'s own bundles have these too.
            self.is_ours = true;
            let services = self.services.get_or_insert_default();
            if let Some(service) = layout::service_of_records(path) {
                services.read(service, &layout::read_records(content)?);
            }
        }
        let (source, owner) = match (path, layout::node_of_console(path), layout::in_node_folder(path)) {
            (layout::SERVERS, ..) => (Source::Servers, None),
            (layout::NODES, ..) => (Source::Nodes, None),
            (layout::PODS, ..) => (Source::Pods, None),
            (layout::OPERATORS, ..) => (Source::Operators, None),
            (layout::MISSING, ..) => (Source::Missing, Some("")),
            (_, Some(node), _) => (Source::Boot, Some(node)),
            (.., Some((folder, layout::PROBES))) => (Source::Probes, Some(folder)),
            (.., Some((folder, layout::SETUP_JOURNAL))) => (Source::Report, Some(folder)),
            _ => return Ok(()),
        };
        self.is_ours |= source == Source::Missing;
        let clue = |source, line, text: &str| {
            let node = printable(owner.or(text.split(' ').next()).unwrap_or_default());
            Clue { source, node, file: printable(path), line, text: printable(text) }
        };
        let (mut number, mut report, mut last) = (0, None, String::new());
        Lines::of(content, |line| {
            number += 1;
            let text = String::from_utf8_lossy(line);
            if text.trim().is_empty() {
                return Ok(());
            }
            match source {
                Source::Boot | Source::Report if Progress::parse(&text).is_some() => {
                    let start = text.find("keelstack: ").unwrap_or_default();
                    report = Some(clue(Source::Report, Some(number), &text[start..]));
                }
                Source::Report => {}
                Source::Boot if !TABLE.iter().any(|diagnosis| diagnosis.shows_at_boot(&text)) => {}
                _ => self.keep(clue(source, Some(number), &text)),
            }
            last.replace_range(.., &text);
            Ok(())
        })?;
        if source == Source::Boot {
            if last.is_empty() {
                self.keep(clue(source, None, EMPTY_CONSOLE));
            }
            self.last_words.insert(printable(owner.unwrap_or_default()), printable(&last));
        }
        self.all.extend(report);
        Ok(())
    }

    fn keep(&mut self, clue: Clue) {
        if self.all.len() < MOST_CLUES {
            self.all.push(clue);
        }
    }

    pub fn of(&self, source: Source) -> impl Iterator<Item = &Clue> {
        self.all.iter().filter(move |clue| clue.source == source)
    }

    /// Once all is read: names the nodes of folders, and drops what later events have overtaken.
    pub fn settle(&mut self) {
        if let Some((service, text)) = self.services.as_ref().and_then(Services::first_trouble) {
            let (node, file) = (layout::BOOTSTRAP.to_owned(), format!("bootstrap/services/{service}.json"));
            self.all.push(Clue { source: Source::Services, node, file, line: None, text: printable(&text) });
        }
        let names = self.of(Source::Servers).flat_map(|server| {
            server.cell(3).split(',').take(8).map(|address| (address.to_owned(), server.node.clone()))
        });
        let names: BTreeMap<_, _> = names.collect();
        for clue in self.all.iter_mut().filter(|clue| layout::in_node_folder(&clue.file).is_some()) {
            if let Some(name) = names.get(&clue.node) {
                clue.node.clone_from(name);
            }
        }
        let nodes = |keep: fn(&Clue) -> bool| -> BTreeSet<_> {
            self.all.iter().filter(|clue| keep(clue)).map(|clue| clue.node.clone()).collect()
        };
        let on_console = nodes(|clue| clue.source == Source::Report && layout::node_of_console(&clue.file).is_some());
        let not_booting = nodes(|clue| match clue.source {
            Source::Report | Source::Probes | Source::Nodes => true,
            Source::Servers => clue.cell(1) != "running",
            _ => false,
        });
        self.all.retain(|clue| match clue.source {
            Source::Boot => !not_booting.contains(&clue.node),
            Source::Report => layout::node_of_console(&clue.file).is_some() || !on_console.contains(&clue.node),
            _ => true,
        });
    }
}
