//! JSON values as Python writes them: with `NaN`, `Infinity`, and halves of surrogate pairs.
//!
//! All JSON that comes here has had its syntax checked. A list stays the text that it is until its items go
//! into a column, since a cell for each item would take many times the list's size.

use std::borrow::Cow;

use arrow_schema::DataType;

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

/// `json` is a string in its quotes, whose syntax has been checked. Half a surrogate pair becomes U+FFFD.
pub(super) fn parse_string<'a>(json: &'a str, lone_surrogates: &mut u32) -> Cow<'a, str> {
    let content = &json[1..json.len() - 1];
    let mut text = String::new();
    let mut copied = 0;
    for at in memchr::memchr_iter(b'\\', content.as_bytes()) {
        if at < copied {
            continue;
        }
        text.reserve(content.len() - copied);
        text.push_str(&content[copied..at]);
        let (meant, length) = unescape(&content.as_bytes()[at..]);
        text.push(meant.unwrap_or(char::REPLACEMENT_CHARACTER));
        *lone_surrogates += u32::from(meant.is_none());
        copied = at + length;
    }
    if copied == 0 {
        return content.into();
    }
    text.push_str(&content[copied..]);
    text.into()
}

/// The character of the escape at the start of `json`, unless it is half a surrogate pair, and the escape's length.
fn unescape(json: &[u8]) -> (Option<char>, usize) {
    const UNIT_BYTES: usize = r"\u0000".len();
    let meant = match json[1] {
        b'b' => '\u{8}',
        b'f' => '\u{c}',
        b'n' => '\n',
        b'r' => '\r',
        b't' => '\t',
        b'u' => {
            let units = json.as_chunks::<UNIT_BYTES>().0.iter().map_while(code_unit);
            let meant = char::decode_utf16(units).next().and_then(Result::ok);
            return (meant, UNIT_BYTES * meant.map_or(1, char::len_utf16));
        }
        itself => char::from(itself),
    };
    (Some(meant), 2)
}

/// The value of an escape such as `\u00e9`.
fn code_unit(escape: &[u8; 6]) -> Option<u16> {
    let mut digits = escape.strip_prefix(br"\u")?.iter();
    digits.try_fold(0, |unit, &digit| {
        Some(unit << 4 | char::from(digit).to_digit(16)? as u16)
    })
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

/// The JSON of each item of a list.
pub(super) fn written_items(list: &str) -> impl Iterator<Item = &str> {
    let mut rest = list[1..list.len() - 1].trim_ascii();
    std::iter::from_fn(move || {
        let (item, after) = rest.split_at(item_length(rest.as_bytes()));
        rest = after.get(1..).unwrap_or_default().trim_ascii_start();
        (!item.is_empty()).then(|| item.trim_ascii_end())
    })
}

#[derive(Clone, Copy)]
pub(super) struct JsonList<'a> {
    /// With its brackets.
    json: &'a str,
    item_depth: Nesting,
}

impl<'a> JsonList<'a> {
    fn written_items(self) -> impl Iterator<Item = &'a str> {
        written_items(self.json)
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
    pub fn parsed(self) -> impl Iterator<Item = Cell<'a>> {
        self.written_items()
            .map(move |item| match item.starts_with('"') {
                true => Cell::Text(parse_string(item, &mut 0)),
                false => unparsed_cell(item, self.item_depth),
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
    pub fn parse<'a>(&mut self, json: &'a str, expected: &DataType) -> Cell<'a> {
        self.parse_at(json, Nesting::outermost(expected))
    }

    fn parse_at<'a>(&mut self, json: &'a str, depth: Nesting) -> Cell<'a> {
        if json.starts_with('"') {
            return Cell::Text(parse_string(json, &mut self.lone_surrogates));
        }
        let cell = unparsed_cell(json, depth);
        // The items are parsed later, when nothing counts for their row any more.
        if let Cell::List(list) = &cell
            && may_have_surrogates(json.as_bytes())
        {
            for item in list.written_items() {
                self.parse_at(item, list.item_depth);
            }
        }
        cell
    }
}

fn may_have_surrogates(json: &[u8]) -> bool {
    memchr::memchr_iter(b'\\', json).any(|at| matches!(json[at..], [_, b'u', b'd' | b'D', ..]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn strings_are_unescaped_as_serde_json_does_but_for_lone_surrogates() {
        let parts = [
            "a",
            "u",
            "é",
            "00e9",
            r"\\",
            r#"\""#,
            r"\/",
            r"\b",
            r"\f",
            r"\n",
            r"\r",
            r"\t",
            r"\u0000",
            r"\u00E9",
            r"\uffff",
            r"\ud83d\uDE00",
        ];
        let lone = [r"\ud83d!", r"!\ude00", r"\ud83d\u0021"];
        let mended = ["\u{fffd}!", "!\u{fffd}", "\u{fffd}!"];
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let mut written = String::from('"');
            let mut sound = written.clone();
            let mut halves = 0;
            for _ in 0..random.usize(..8) {
                let at = random.usize(..parts.len() + lone.len());
                written += [&parts[..], &lone].concat()[at];
                sound += [&parts[..], &mended].concat()[at];
                halves += u32::from(at >= parts.len());
            }
            let expected: String = serde_json::from_str(&(sound + "\"")).unwrap();
            written.push('"');
            let mut counted = 0;
            assert_eq!(parse_string(&written, &mut counted), expected, "{written}");
            assert_eq!(counted, halves, "{written}");
        }
        assert_eq!(parse_string(r#""\ud83d""#, &mut 0), "\u{fffd}");
    }
}
