//! JSON values as Python writes them: with `NaN`, `Infinity`, and halves of surrogate pairs.
//!
//! All JSON that comes here has had its syntax checked. A list stays the text that it is until its items go
//! into a column, since a cell for each item would take many times the list's size.

use std::borrow::Cow;
use std::fmt;

use arrow_schema::DataType;
use serde::de::Visitor;
use serde::{Deserialize, Deserializer};

use super::types::Cell;
use crate::error::{Error, Result};

/// Deeper lists are kept as their JSON text.
const MOST_NESTING: u8 = 8;
/// An item of two bytes takes about 35 on its way into a shard.
const MOST_ITEMS: usize = 1_000_000;

pub(super) fn invalid(error: serde_json::Error) -> Error {
    let message = error.to_string().replace(" at line 1 column", " at column");
    let message: String = message.chars().take(200).collect();
    Error::data(format!("this is not valid JSON: {message}"))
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
pub(super) fn parse_string<'a>(json: &'a str, lone_surrogates: &mut u32) -> Result<Cow<'a, str>> {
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

/// How many lists lie around a value, and from how many on any value is kept as text.
#[derive(Clone, Copy)]
struct Nesting {
    own: u8,
    of_text: u8,
}

impl Nesting {
    fn outermost(mut expected: &DataType) -> Self {
        let mut lists = 0;
        while let DataType::List(item) = expected {
            expected = item.data_type();
            lists += 1;
        }
        let of_text = match expected {
            DataType::Utf8 => lists,
            _ => u8::MAX,
        };
        Self { own: 0, of_text }
    }

    fn within_list(self) -> Self {
        Self {
            own: self.own + 1,
            ..self
        }
    }
}

/// The cell of a value, in which a string keeps its quotes and its escapes.
fn unparsed_cell(json: &str, depth: Nesting) -> Cell<'_> {
    let as_written = Cell::Text(json.into());
    let is_text_expected = depth.own == depth.of_text;
    match json.as_bytes()[0] {
        b'n' => Cell::Null,
        // pandas writes a missing text as NaN.
        b'N' if is_text_expected => Cell::Null,
        _ if is_text_expected => as_written,
        b'"' | b'{' => as_written,
        b'[' if depth.own == MOST_NESTING => as_written,
        b'[' => Cell::List(JsonList {
            json,
            item_depth: depth.within_list(),
        }),
        b't' | b'f' => Cell::Boolean(json == "true"),
        _ if json.contains(['.', 'e', 'E', 'N', 'I']) => {
            json.parse().map_or(as_written, Cell::Float)
        }
        // An integer past 64 bits would lose digits as a float.
        _ => json.parse().map_or(as_written, Cell::Integer),
    }
}

/// The length of the first of a list's items, with the blanks after it.
fn item_length(items: &[u8]) -> usize {
    let mut open_brackets = 0usize;
    let mut at = 0;
    while let Some(&byte) = items.get(at) {
        match byte {
            b',' if open_brackets == 0 => break,
            b'[' | b'{' => open_brackets += 1,
            b']' | b'}' => open_brackets -= 1,
            b'"' => at = closing_quote(items, at + 1),
            _ => {}
        }
        at += 1;
    }
    at
}

/// Where the string ends whose content starts at `at`.
fn closing_quote(json: &[u8], mut at: usize) -> usize {
    while let Some(plain) = memchr::memchr2(b'"', b'\\', &json[at..]) {
        if json[at + plain] == b'"' {
            return at + plain;
        }
        at += plain + 2;
    }
    unreachable!("the syntax has been checked")
}

#[derive(Clone, Copy)]
pub(super) struct JsonList<'a> {
    /// With its brackets.
    json: &'a str,
    item_depth: Nesting,
}

impl<'a> JsonList<'a> {
    fn written_items(self) -> impl Iterator<Item = &'a str> {
        let mut rest = self.json[1..self.json.len() - 1].trim_ascii();
        std::iter::from_fn(move || {
            let (item, after) = rest.split_at(item_length(rest.as_bytes()));
            rest = after.get(1..).unwrap_or_default().trim_ascii_start();
            (!item.is_empty()).then(|| item.trim_ascii_end())
        })
    }

    /// The items, for judging their types: a string keeps its quotes and its escapes.
    pub fn iter(self) -> impl Iterator<Item = Cell<'a>> {
        let items = self.written_items();
        items.map(move |item| unparsed_cell(item, self.item_depth))
    }

    /// Fails if it has too many items, with those of the lists within it.
    pub fn check_size(self, key: &str) -> Result<()> {
        // An item takes at least one byte, and a comma or a bracket.
        if self.json.len() <= 2 * MOST_ITEMS || self.count_items() <= MOST_ITEMS {
            return Ok(());
        }
        Err(Error::data(format!(
            "the list under {key:?} has over {MOST_ITEMS} items; divide it among several rows"
        )))
    }

    /// It stops soon after the limit.
    fn count_items(self) -> usize {
        let with_inner = |item| match item {
            Cell::List(inner) => 1 + inner.count_items(),
            _ => 1,
        };
        self.iter().take(MOST_ITEMS + 1).map(with_inner).sum()
    }

    /// The items with their values.
    pub fn parsed(self) -> impl Iterator<Item = Result<Cell<'a>>> {
        self.written_items()
            .map(move |item| match item.starts_with('"') {
                true => parse_string(item, &mut 0).map(Cell::Text),
                false => Ok(unparsed_cell(item, self.item_depth)),
            })
    }
}

/// Parses the wanted values of one row.
#[derive(Default)]
pub(super) struct ValueParser {
    /// How many halves of surrogate pairs its values have, each of which becomes U+FFFD.
    pub lone_surrogates: u32,
}

impl ValueParser {
    /// Where text is `expected`, any other value is kept as its JSON.
    pub fn parse<'a>(&mut self, json: &'a str, expected: &DataType) -> Result<Cell<'a>> {
        self.parse_at(json, Nesting::outermost(expected))
    }

    fn parse_at<'a>(&mut self, json: &'a str, depth: Nesting) -> Result<Cell<'a>> {
        if json.starts_with('"') {
            return parse_string(json, &mut self.lone_surrogates).map(Cell::Text);
        }
        let cell = unparsed_cell(json, depth);
        // The items are parsed later, when nothing counts for their row any more.
        if let Cell::List(list) = &cell
            && may_have_surrogates(json.as_bytes())
        {
            for item in list.written_items() {
                self.parse_at(item, list.item_depth)?;
            }
        }
        Ok(cell)
    }
}

fn may_have_surrogates(json: &[u8]) -> bool {
    memchr::memchr_iter(b'\\', json).any(|at| matches!(json[at..], [_, b'u', b'd' | b'D', ..]))
}
