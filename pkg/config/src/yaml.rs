//! YAML text to a tree of bounded size, whose scalars keep their spelling: `1.30` must not become `1.3`.

use std::cell::Cell;
use std::collections::HashSet;
use std::fmt;

use serde::Deserialize;
use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

use crate::problem::excerpt;

/// The largest `install-config.yaml` that is read.
pub const MAX_FILE_BYTES: usize = 1 << 20;
const MAX_DEPTH: usize = 32;
/// The YAML scanner's time grows with the square of the bracket depth, and it runs before `MAX_DEPTH` can apply.
const MAX_BRACKETS: usize = 1000;
/// What the tree may weigh once aliases are expanded: its text, and `NODE_WEIGHT` for each key and value.
const MAX_WEIGHT: usize = 2 * MAX_FILE_BYTES;
const NODE_WEIGHT: usize = 100;

#[derive(Clone)]
pub(crate) enum Node {
    Null,
    Scalar { text: String, value: Value },
    List(Vec<Node>),
    Map(Vec<(String, Node)>),
}

/// Reads the file's one document, with merge keys applied.
pub(crate) fn read(bytes: &[u8]) -> Result<Node, String> {
    if bytes.len() > MAX_FILE_BYTES {
        return Err(format!("is larger than the limit of {} MiB", MAX_FILE_BYTES >> 20));
    }
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    if malformed {
        return Err("is not UTF-8 text; save it as UTF-8".into());
    }
    if text.matches(['[', '{']).count() > MAX_BRACKETS {
        return Err(format!("has more than the limit of {MAX_BRACKETS} opening brackets and braces"));
    }
    // The library gives a scalar's type or its spelling, never both, so the first pass guides a second.
    let shapes = documents(&text, &[])?;
    let mut filled = documents(&text, &shapes)?.into_iter().filter(|document| !matches!(document, Node::Null));
    match (filled.next(), filled.next()) {
        (Some(document), None) => document.merged(),
        (None, _) => Err("is empty; `keelstack create install-config` writes one".into()),
        (Some(_), Some(_)) => Err("holds more than one YAML document; remove the '---' between them".into()),
    }
}

fn documents(text: &str, shapes: &[Node]) -> Result<Vec<Node>, String> {
    let budget = Budget::default();
    serde_yaml::Deserializer::from_str(text)
        .enumerate()
        .map(|(i, document)| Reader { shape: shapes.get(i), depth: 0, budget: &budget }.deserialize(document))
        .collect::<Result<_, _>>()
        .map_err(|error| budget.passed_limit.take().unwrap_or_else(|| syntax_error(text, &error)))
}

fn syntax_error(text: &str, error: &serde_yaml::Error) -> String {
    // The library's own guard, which can trip before the budget does, has no error kind to match.
    if error.to_string() == "repetition limit exceeded" {
        return "has aliases that expand past the limit; write the repeated parts out".into();
    }
    // The two causes that an editor does not show.
    let hint = if text.lines().any(|line| line.trim_start_matches(' ').starts_with('\t')) {
        "; indent with spaces, not tabs"
    } else if text.contains('\u{a0}') {
        "; the file has no-break spaces, as from a web page, where YAML needs plain ones"
    } else {
        ""
    };
    format!("cannot be read as YAML: {error}{hint}")
}

#[derive(Default)]
struct Budget {
    weight: Cell<usize>,
    /// Kept here, because the library would bury it behind the path of the node.
    passed_limit: Cell<Option<String>>,
}

impl Budget {
    fn spend<E: de::Error>(&self, weight: usize) -> Result<(), E> {
        self.weight.set(self.weight.get() + weight);
        if self.weight.get() <= MAX_WEIGHT {
            return Ok(());
        }
        let (values, mebibytes) = (MAX_WEIGHT / NODE_WEIGHT / 1000 * 1000, MAX_WEIGHT >> 20);
        Err(self
            .refuse(format!("with aliases expanded, is past the limit of {values} keys and values or {mebibytes} MiB")))
    }

    fn refuse<E: de::Error>(&self, message: String) -> E {
        let error = E::custom(&message);
        self.passed_limit.set(Some(message));
        error
    }
}

impl Node {
    /// The value with YAML's own types, for the parts of the file that have no schema.
    pub fn to_json(&self) -> Value {
        match self {
            Self::Null => Value::Null,
            Self::Scalar { value, .. } => value.clone(),
            Self::List(items) => items.iter().map(Self::to_json).collect(),
            Self::Map(entries) => entries.iter().map(|(key, node)| (key.clone(), node.to_json())).collect(),
        }
    }

    fn merged(self) -> Result<Self, String> {
        let entries = match self {
            Self::Map(entries) => entries,
            Self::List(items) => return items.into_iter().map(Self::merged).collect::<Result<_, _>>().map(Self::List),
            scalar => return Ok(scalar),
        };
        let (mut own, mut sources) = (Vec::new(), Vec::new());
        for (key, node) in entries {
            match (key == "<<", node.merged()?) {
                (true, Self::List(items)) => sources.extend(items),
                (true, source) => sources.push(source),
                (false, node) => own.push((key, node)),
            }
        }
        let mut seen: HashSet<String> = own.iter().map(|(key, _)| key.clone()).collect();
        for source in sources {
            let Self::Map(inherited) = source else {
                return Err("has a merge key '<<' whose value is not a mapping".into());
            };
            own.extend(inherited.into_iter().filter(|(key, _)| seen.insert(key.clone())));
        }
        Ok(Self::Map(own))
    }
}

#[derive(Clone, Copy)]
struct Reader<'a> {
    /// This node as the first pass saw it.
    shape: Option<&'a Node>,
    depth: usize,
    budget: &'a Budget,
}

impl Reader<'_> {
    fn child(self, index: usize) -> Self {
        let shape = match self.shape {
            Some(Node::List(items)) => items.get(index),
            Some(Node::Map(entries)) => entries.get(index).map(|(_, node)| node),
            _ => None,
        };
        Self { shape, depth: self.depth + 1, ..self }
    }

    fn scalar<E: de::Error>(self, text: String, value: Value) -> Result<Node, E> {
        self.budget.spend(text.len())?;
        // JSON has no infinity and no 128-bit numbers.
        let value = if value.is_null() { text.clone().into() } else { value };
        Ok(Node::Scalar { text, value })
    }
}

impl<'de> DeserializeSeed<'de> for Reader<'_> {
    type Value = Node;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Node, D::Error> {
        if self.depth > MAX_DEPTH {
            return Err(self.budget.refuse(format!("is nested deeper than the limit of {MAX_DEPTH} levels")));
        }
        self.budget.spend(NODE_WEIGHT)?;
        match self.shape {
            Some(Node::Scalar { text, value }) if text.is_empty() => {
                let value = if value.is_string() { Value::Null } else { value.clone() };
                self.scalar(String::deserialize(deserializer)?, value)
            }
            _ => deserializer.deserialize_any(self),
        }
    }
}

/// Visits a number or a boolean, and leaves its spelling to the second pass.
macro_rules! visit_typed {
    ($($method:ident: $type:ty),+) => {
        $(fn $method<E: de::Error>(self, value: $type) -> Result<Node, E> {
            self.scalar(String::new(), serde_json::to_value(value).unwrap_or_default())
        })+
    };
}

impl<'de> Visitor<'de> for Reader<'_> {
    type Value = Node;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value without a '!' tag")
    }

    visit_typed!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_i128: i128, visit_u128: u128, visit_f64: f64);

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Node, E> {
        self.scalar(text.to_owned(), Value::Null)
    }

    fn visit_unit<E: de::Error>(self) -> Result<Node, E> {
        Ok(Node::Null)
    }

    fn visit_none<E: de::Error>(self) -> Result<Node, E> {
        Ok(Node::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<Node, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = access.next_element_seed(self.child(items.len()))? {
            items.push(item);
        }
        Ok(Node::List(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Node, A::Error> {
        let (mut entries, mut seen) = (Vec::new(), HashSet::new());
        while let Some(key) = access.next_key::<String>()? {
            self.budget.spend(NODE_WEIGHT + key.len())?;
            if key != "<<" && !seen.insert(key.clone()) {
                return Err(de::Error::custom(format!("the key '{}' is given twice in the mapping", excerpt(&key))));
            }
            let node = access.next_value_seed(self.child(entries.len()))?;
            entries.push((key, node));
        }
        Ok(Node::Map(entries))
    }
}
