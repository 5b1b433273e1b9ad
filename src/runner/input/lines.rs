//! Formats with a row a line: JSON Lines and plain text. Blocks of lines are parsed on any thread.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use arrow_schema::DataType;
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::cells::{Cell, Rows, decode, settle, type_mismatch};
use super::columns::{Origin, Wanted, position, resolve};
use super::options::DEFAULT_COLUMN;
use super::stream::TextStream;
use super::{PartReader, Unparsed};
use crate::error::{Error, Result};
use crate::kernels::columns::list_type;
use crate::storage::Location;

/// Deeper lists are kept as their JSON text.
const MOST_NESTING: usize = 8;

/// The lines that are not blank, each with its index in the block.
fn lines(block: &[u8], newline: u8) -> impl Iterator<Item = (u64, &[u8])> {
    let mut start = 0;
    let all = memchr::memchr_iter(newline, block)
        .chain([block.len()])
        .map(move |end| &block[std::mem::replace(&mut start, end + 1)..end]);
    (0..)
        .zip(all.map(|line| line.strip_suffix(b"\r").unwrap_or(line)))
        .filter(|(_, line)| !line.trim_ascii().is_empty())
}

#[derive(Deserialize)]
struct JsonText<'a>(#[serde(borrow)] Cow<'a, str>);

/// An object's keys and unparsed values.
#[derive(Default)]
struct Object<'a>(Vec<Cow<'a, str>>, Vec<&'a RawValue>);

impl<'de> Visitor<'de> for Object<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("one JSON object a line")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((JsonText(key), value)) = map.next_entry()? {
            self.0.push(key);
            self.1.push(value);
        }
        Ok(self)
    }
}

fn json_error(error: serde_json::Error) -> Error {
    let message: String = error
        .to_string()
        .replace(" at line 1 column", " at column")
        .chars()
        .take(200)
        .collect();
    Error::data(format!("this is not valid JSON Lines: {message}"))
}

fn parse_object(line: &[u8]) -> Result<Object<'_>> {
    // Joining files can leave a byte-order mark on any line.
    let mut parser =
        serde_json::Deserializer::from_str(decode(line)?.trim_start_matches('\u{feff}'));
    parser
        .deserialize_map(Object::default())
        .and_then(|object| parser.end().map(|()| object))
        .map_err(json_error)
}

/// Parses a value. Where text is `expected`, any other value is kept as its JSON.
fn parse_value<'a>(raw: &'a RawValue, expected: &DataType, depth: usize) -> Result<Cell<'a>> {
    let json = raw.get();
    let as_written = Cell::Text(json.into());
    Ok(match (json.as_bytes()[0], expected) {
        (b'n', _) => Cell::Null,
        (b'"', _) => Cell::Text(
            serde_json::from_str::<JsonText>(json)
                .map_err(json_error)?
                .0,
        ),
        (b'{', _) | (_, DataType::Utf8) => as_written,
        (b'[', _) if depth == MOST_NESTING => as_written,
        (b'[', _) => {
            let item = if let DataType::List(item) = expected {
                item.data_type()
            } else {
                &DataType::Null
            };
            let items: Vec<&RawValue> = serde_json::from_str(json).map_err(json_error)?;
            Cell::List(
                items
                    .into_iter()
                    .map(|raw| parse_value(raw, item, depth + 1))
                    .collect::<Result<_>>()?,
            )
        }
        (b't' | b'f', _) => Cell::Boolean(json == "true"),
        // An integer past 64 bits would lose digits as a float.
        _ if json.contains(['.', 'e', 'E']) => json.parse().map_or(as_written, Cell::Float),
        _ => json.parse().map_or(as_written, Cell::Integer),
    })
}

struct Parser {
    is_json: bool,
    wanted: Vec<Wanted>,
    origins: Vec<Origin>,
    /// `Null` while they are being inferred.
    types: Vec<DataType>,
    newline: u8,
}

impl Parser {
    fn parse<'a>(&self, block: &'a [u8], first_line: u64) -> Rows<'a> {
        let mut rows = Rows::new(self.wanted.len());
        for (index, line) in lines(block, self.newline) {
            let number = first_line + index;
            if self.is_json {
                let object = parse_object(line);
                rows.push(number, number + 1, |at| {
                    self.cell(object.as_ref().map_err(Error::clone)?, at)
                });
            } else {
                rows.push(number, number + 1, |_| Ok(Cell::Text(decode(line)?.into())));
            }
        }
        rows
    }

    /// A key that is absent means null, which is how Spark writes nulls.
    fn cell<'a>(&self, Object(keys, values): &Object<'a>, at: usize) -> Result<Cell<'a>> {
        let (wanted, data_type) = (&self.wanted[at], &self.types[at]);
        let Some(raw) = position(keys, &wanted.name)?.map(|key| values[key]) else {
            return Ok(Cell::Null);
        };
        if wanted.is_text {
            let cell = parse_value(raw, &DataType::Null, 0)?;
            let is_text = || {
                if data_type.is_null() {
                    cell.fits(&DataType::Utf8) || cell.fits(&list_type(DataType::Utf8))
                } else {
                    cell.fits(data_type)
                }
            };
            let form = if data_type.is_nested() {
                "a list of strings"
            } else {
                "a string"
            };
            return match raw.get().starts_with(['"', '[', 'n']) && is_text() {
                true => Ok(cell),
                false => Err(Error::data(format!(
                    "the value of {:?} is not {form}",
                    wanted.name
                ))),
            };
        }
        let cell = parse_value(raw, data_type, 0)?;
        if data_type.is_null() || cell.fits(data_type) {
            Ok(cell)
        } else {
            Err(type_mismatch(&wanted.name, data_type))
        }
    }
}

/// The keys of the objects in `sample`, in order of appearance.
fn json_keys(sample: &[u8], newline: u8) -> Result<Vec<String>> {
    let (mut keys, mut first_error) = (Vec::<String>::new(), None);
    for (index, line) in lines(sample, newline) {
        match parse_object(line) {
            Ok(object) => {
                for key in &object.0 {
                    if keys.len() < 1000
                        && !keys
                            .iter()
                            .any(|known| super::columns::same_name(known, key))
                    {
                        keys.push(key.to_string());
                    }
                }
            }
            Err(error) => first_error = first_error.or(Some(error.at_row(index))),
        }
    }
    first_error
        .filter(|_| keys.is_empty())
        .map_or(Ok(keys), Err)
}

pub(crate) struct LineReader {
    stream: TextStream,
    parser: Arc<Parser>,
    next_line: u64,
    /// `Null` for a column whose first rows show no value.
    pub inferred: Vec<DataType>,
    pub unseen: Vec<(String, Error)>,
}

impl LineReader {
    pub(super) fn open(
        file: &Location,
        stream: TextStream,
        is_json: bool,
        wanted: &[Wanted],
        all_varchar: bool,
    ) -> Result<Self> {
        let (newline, sample) = (
            stream.newline,
            &stream.buffered()[..Self::whole_lines(&stream)],
        );
        if is_json && sample.trim_ascii_start().starts_with(b"[") {
            return Err(Error::data(
                "this is a JSON array, and JSON Lines has one object a line; convert it, as with jq -c '.[]'",
            ));
        }
        let mut names = match is_json {
            true if sample.trim_ascii().is_empty() => std::collections::BTreeSet::from_iter(
                wanted.iter().map(|wanted| wanted.name.clone()),
            )
            .into_iter()
            .collect(),
            true => json_keys(sample, newline)?,
            false => vec![DEFAULT_COLUMN.into()],
        };
        let advice = if is_json {
            ""
        } else {
            "; the file is read as plain text, so pass --input-format if it has columns"
        };
        // A key that these rows lack may be in later ones, or in other files.
        let mut unseen = Vec::new();
        for wanted in wanted.iter().filter(|wanted| is_json && !wanted.is_text) {
            unseen.extend(
                resolve(
                    file,
                    &names,
                    std::slice::from_ref(wanted),
                    " (in the first megabyte)",
                )
                .err()
                .map(|error| (wanted.name.clone(), error.in_file(file))),
            );
        }
        names.extend(unseen.iter().map(|(name, _)| name.clone()));
        let origins = resolve(file, &names, wanted, advice)?;
        let types = wanted
            .iter()
            .map(|wanted| {
                if all_varchar && !wanted.is_text {
                    DataType::Utf8
                } else {
                    DataType::Null
                }
            })
            .collect();
        let mut parser = Parser {
            is_json,
            wanted: wanted.to_vec(),
            origins,
            types,
            newline,
        };
        let inferred = parser.parse(sample, 0).inferred_types();
        parser.types = inferred.iter().map(settle).collect();
        Ok(Self {
            stream,
            parser: Arc::new(parser),
            next_line: 0,
            inferred,
            unseen,
        })
    }

    fn whole_lines(stream: &TextStream) -> usize {
        if stream.ended {
            stream.buffered().len()
        } else {
            memchr::memrchr(stream.newline, stream.buffered()).map_or(0, |last| last + 1)
        }
    }
}

impl PartReader for LineReader {
    fn next(&mut self) -> Result<Option<Unparsed>> {
        while Self::whole_lines(&self.stream) == 0 {
            if self.stream.ended {
                return Ok(None);
            }
            self.stream
                .fill()
                .map_err(|error| error.at_row(self.next_line))?;
        }
        let block = self.stream.take(Self::whole_lines(&self.stream));
        let (parser, first_line, fraction) = (
            Arc::clone(&self.parser),
            self.next_line,
            self.stream.fraction(),
        );
        self.next_line += memchr::memchr_iter(parser.newline, &block).count() as u64;
        Ok(Some(Box::new(move || {
            parser
                .parse(&block, first_line)
                .into_batch(&parser.origins, &parser.types, fraction)
        })))
    }
}
