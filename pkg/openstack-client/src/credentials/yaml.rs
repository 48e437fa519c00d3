//! Reads YAML with every scalar as the text that was typed, so that a password `0x10` or `1.50` stays itself.
//!
//! The parser gives that text only when asked for a string, which takes knowing that a scalar comes next. So one
//! pass learns the document's shape, and a second reads it.

use std::fmt;

use serde::de::{Deserialize, DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

/// The parser's time grows with the square of the depth of brackets.
const MAX_BRACKETS: usize = 10_000;

/// Gives only objects, arrays, strings and nulls, with `<<` keys merged.
pub(super) fn parse(text: &str) -> Result<Value, serde_yaml::Error> {
    if text.matches(['[', '{']).count() > MAX_BRACKETS {
        return Err(Error::custom(format!("it has more than {MAX_BRACKETS} brackets")));
    }
    serde_yaml::from_str::<Shape>(text)?.deserialize(serde_yaml::Deserializer::from_str(text))
}

enum Shape {
    Null,
    Scalar,
    List(Vec<Shape>),
    Map(Vec<Shape>),
}

impl<'de> Deserialize<'de> for Shape {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ShapeVisitor)
    }
}

struct ShapeVisitor;

macro_rules! visit_as {
    ($shape:expr; $($method:ident($($type:ty)?)),*) => {
        $(fn $method<E: Error>(self $(, _: $type)?) -> Result<Shape, E> { Ok($shape) })*
    };
}

impl<'de> Visitor<'de> for ShapeVisitor {
    type Value = Shape;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a plain value (quote one that starts with \"!\")")
    }

    visit_as!(Shape::Null; visit_unit(), visit_none());
    visit_as!(Shape::Scalar; visit_str(&str), visit_bool(bool), visit_f64(f64));
    visit_as!(Shape::Scalar; visit_i64(i64), visit_u64(u64), visit_i128(i128), visit_u128(u128));

    fn visit_seq<A: SeqAccess<'de>>(self, mut seq: A) -> Result<Shape, A::Error> {
        std::iter::from_fn(|| seq.next_element().transpose()).collect::<Result<_, _>>().map(Shape::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Shape, A::Error> {
        let entries = std::iter::from_fn(|| map.next_entry::<IgnoredAny, Shape>().transpose());
        entries.map(|entry| Ok(entry?.1)).collect::<Result<_, _>>().map(Shape::Map)
    }
}

impl<'de> DeserializeSeed<'de> for Shape {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        match self {
            Self::Null => IgnoredAny::deserialize(deserializer).map(|_| Value::Null),
            Self::Scalar => String::deserialize(deserializer).map(Value::String),
            Self::List(children) => deserializer.deserialize_seq(Children(children)),
            Self::Map(children) => deserializer.deserialize_map(Children(children)),
        }
    }
}

struct Children(Vec<Shape>);

impl<'de> Visitor<'de> for Children {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list or mapping")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut seq: A) -> Result<Value, A::Error> {
        self.0.into_iter().map(|shape| Ok(seq.next_element_seed(shape)?.unwrap_or_default())).collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Value, A::Error> {
        let mut fields = Map::new();
        for shape in self.0 {
            let key: String = map.next_key()?.unwrap_or_default();
            fields.insert(key, map.next_value_seed(shape)?);
        }
        let merged = match fields.remove("<<") {
            Some(Value::Array(several)) => several,
            one => Vec::from_iter(one),
        };
        for (key, value) in merged.iter().filter_map(Value::as_object).flatten() {
            fields.entry(key).or_insert_with(|| value.clone());
        }
        Ok(Value::Object(fields))
    }
}
