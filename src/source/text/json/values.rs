//! JSON values as Python writes them: with `NaN`, `Infinity`, and halves of surrogate pairs.
//!
//! `serde_json` finds where each value lies, and only the wanted ones are parsed.

use std::borrow::Cow;
use std::fmt;

use arrow_schema::DataType;
use serde::de::{MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use crate::error::{Error, Result};
use crate::source::columns::{dotted_splits, position};
use crate::source::text::cells::Cell;

/// Deeper lists are kept as their JSON text.
const MOST_NESTING: usize = 8;

/// The keys and values of an object, or the items of a list. The values are not parsed.
#[derive(Default)]
pub(super) struct Members<'a> {
    pub keys: Vec<Cow<'a, str>>,
    values: Vec<&'a str>,
}

/// Notes the members of `parsed`, as the same bytes of `original`.
struct Collector<'a, 'b> {
    members: &'b mut Members<'a>,
    original: &'a str,
    parsed: &'b str,
}

impl<'a> Collector<'a, '_> {
    fn original_of(&self, raw: &RawValue) -> &'a str {
        let start = raw.get().as_ptr().addr() - self.parsed.as_ptr().addr();
        &self.original[start..start + raw.get().len()]
    }

    fn run(self) -> serde_json::Result<()> {
        self.members.keys.clear();
        self.members.values.clear();
        let mut parser = serde_json::Deserializer::from_str(self.parsed);
        parser.deserialize_any(self)?;
        parser.end()
    }
}

impl<'de> Visitor<'de> for Collector<'_, '_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some((key, value)) = map.next_entry::<&RawValue, &RawValue>()? {
            let key =
                parse_string(self.original_of(key), &mut 0).map_err(serde::de::Error::custom)?;
            let value = self.original_of(value);
            self.members.keys.push(key);
            self.members.values.push(value);
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<(), A::Error> {
        while let Some(item) = list.next_element::<&RawValue>()? {
            let item = self.original_of(item);
            self.members.values.push(item);
        }
        Ok(())
    }
}

fn invalid(error: serde_json::Error) -> Error {
    let message = error.to_string().replace(" at line 1 column", " at column");
    let message: String = message.chars().take(200).collect();
    Error::data(format!("this is not valid JSON: {message}"))
}

impl<'a> Members<'a> {
    fn of(json: &'a str) -> Result<Self> {
        let mut members = Self::default();
        members.read(json)?;
        Ok(members)
    }

    /// Replaces the members with those of `json`.
    pub fn read(&mut self, json: &'a str) -> Result<()> {
        let mut read_as = |parsed: &str| {
            let collector = Collector {
                members: self,
                original: json,
                parsed,
            };
            collector.run()
        };
        // An empty list of the same length may stand wherever such a number does, and changes no string's end.
        let masked = || {
            json.replace("-Infinity", "[       ]")
                .replace("Infinity", "[      ]")
                .replace("NaN", "[ ]")
        };
        read_as(json)
            .or_else(|_| read_as(&masked()))
            .map_err(invalid)
    }

    /// The keys whose values are objects, or lists that start with one.
    pub fn keys_of_objects(&self) -> impl Iterator<Item = &Cow<'a, str>> {
        let holds_object =
            |value: &str| value.trim_start_matches(['[', ' ', '\t']).starts_with('{');
        let members = self.keys.iter().zip(&self.values);
        members
            .filter(move |(_, value)| holds_object(value))
            .map(|(key, _)| key)
    }

    /// The last value of just this key.
    pub fn get_exactly(&self, name: &str) -> Option<&'a str> {
        self.keys
            .iter()
            .rposition(|key| key == name)
            .map(|at| self.values[at])
    }

    /// The value of a key, or else of a path of keys with dots between them.
    pub fn get(&self, name: &str) -> Result<Option<&'a str>> {
        if let Some(at) = position(&self.keys, name)? {
            return Ok(Some(self.values[at]));
        }
        for (outer, inner) in dotted_splits(name) {
            if let Some(at) = position(&self.keys, outer)?
                && self.values[at].starts_with('{')
                && let Some(value) = Self::of(self.values[at])?.get(inner)?
            {
                return Ok(Some(value));
            }
        }
        Ok(None)
    }
}

/// A string's bytes, in which `serde_json` encodes half a surrogate pair as if it were a character.
struct RawString(Vec<u8>);

impl<'de> Deserialize<'de> for RawString {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct BytesVisitor;

        impl Visitor<'_> for BytesVisitor {
            type Value = RawString;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a string")
            }

            fn visit_bytes<E>(self, bytes: &[u8]) -> Result<RawString, E> {
                Ok(RawString(bytes.into()))
            }
        }

        deserializer.deserialize_bytes(BytesVisitor)
    }
}

/// `json` is a string in its quotes, whose syntax has been checked.
fn parse_string<'a>(json: &'a str, lone_surrogates: &mut u32) -> Result<Cow<'a, str>> {
    if memchr::memchr(b'\\', json.as_bytes()).is_none() {
        return Ok(json[1..json.len() - 1].into());
    }
    if let Ok(text) = serde_json::from_str::<String>(json) {
        return Ok(text.into());
    }
    let RawString(mut bytes) = serde_json::from_str(json).map_err(invalid)?;
    for at in 0..bytes.len() {
        if let [0xED, 0xA0..=0xBF, _, ..] = bytes[at..] {
            char::REPLACEMENT_CHARACTER.encode_utf8(&mut bytes[at..]);
            *lone_surrogates += 1;
        }
    }
    Ok(String::from_utf8(bytes).map_err(Error::data)?.into())
}

/// Parses wanted values.
#[derive(Default)]
pub(super) struct ValueParser {
    /// How many it has replaced with U+FFFD.
    pub lone_surrogates: u32,
}

impl ValueParser {
    /// Where text is `expected`, any other value is kept as its JSON.
    pub fn parse<'a>(
        &mut self,
        json: &'a str,
        expected: &DataType,
        depth: usize,
    ) -> Result<Cell<'a>> {
        let as_written = Cell::Text(json.into());
        Ok(match (json.as_bytes()[0], expected) {
            // pandas writes a missing text as NaN.
            (b'n', _) | (b'N', DataType::Utf8) => Cell::Null,
            (b'"', _) => Cell::Text(parse_string(json, &mut self.lone_surrogates)?),
            (b'{', _) | (_, DataType::Utf8) => as_written,
            (b'[', _) if depth == MOST_NESTING => as_written,
            (b'[', _) => {
                let item_type = match expected {
                    DataType::List(item) => item.data_type(),
                    _ => &DataType::Null,
                };
                let items = Members::of(json)?.values.into_iter();
                let items = items.map(|item| self.parse(item, item_type, depth + 1));
                Cell::List(items.collect::<Result<_>>()?)
            }
            (b't' | b'f', _) => Cell::Boolean(json == "true"),
            _ if json.contains(['.', 'e', 'E', 'N', 'I']) => {
                json.parse().map_or(as_written, Cell::Float)
            }
            // An integer past 64 bits would lose digits as a float.
            _ => json.parse().map_or(as_written, Cell::Integer),
        })
    }
}
