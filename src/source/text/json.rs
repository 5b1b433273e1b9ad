//! JSON Lines, by `serde_json`. Only the wanted values of each object are parsed.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use arrow_schema::DataType;
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::cells::{Cell, Rows, as_text, settle_type, type_mismatch};
use super::parser::{Parsed, Parser, Piece, Quoting, Sampled, for_each_line};
use super::sample::Sample;
use crate::error::{Error, Result};
use crate::kernels::columns::list_type;
use crate::source::batch::Place;
use crate::source::columns::{Origin, Wanted, position, resolve, same_name};
use crate::source::options::InputOptions;
use crate::source::reader::{Description, UnseenColumn};
use crate::storage::Location;

/// Deeper lists are kept as their JSON text.
const MOST_NESTING: usize = 8;
/// Besides the wanted ones, this many of a file's keys are kept for messages.
const MOST_KEYS: usize = 1000;

#[derive(Deserialize)]
struct JsonText<'a>(#[serde(borrow)] Cow<'a, str>);

/// An object's keys, and its values unparsed.
#[derive(Default)]
struct Object<'a> {
    keys: Vec<Cow<'a, str>>,
    values: Vec<&'a RawValue>,
}

/// Fills an object that is used again for each line.
impl<'de> Visitor<'de> for &mut Object<'de> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("one JSON object a line")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some((JsonText(key), value)) = map.next_entry()? {
            self.keys.push(key);
            self.values.push(value);
        }
        Ok(())
    }
}

impl<'a> Object<'a> {
    fn read(&mut self, line: &'a [u8]) -> Result<()> {
        self.keys.clear();
        self.values.clear();
        // Joining files can leave a byte-order mark on any line.
        let line = as_text(line)?.trim_start_matches('\u{feff}');
        let mut parser = serde_json::Deserializer::from_str(line);
        parser.deserialize_map(self).map_err(json_error)?;
        parser.end().map_err(json_error)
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

/// The text to tokenize. While its type is not known, it may be a string or a list of them.
fn text_cell<'a>(raw: &'a RawValue, name: &str, data_type: &DataType) -> Result<Cell<'a>> {
    let cell = parse_value(raw, &DataType::Null, 0)?;
    let fits = match data_type {
        DataType::Null => cell.fits(&DataType::Utf8) || cell.fits(&list_type(DataType::Utf8)),
        known => cell.fits(known),
    };
    if fits && raw.get().starts_with(['"', '[', 'n']) {
        return Ok(cell);
    }
    let form = if data_type.is_nested() {
        "a list of strings"
    } else {
        "a string"
    };
    Err(Error::data(format!("the value of {name:?} is not {form}")))
}

struct JsonParser {
    newline: u8,
    wanted: Vec<Wanted>,
    origins: Vec<Origin>,
    /// `Null` while they are being inferred.
    types: Vec<DataType>,
}

impl JsonParser {
    /// A key that is absent means null, which is how Spark writes nulls.
    fn cell<'a>(&self, object: &Object<'a>, at: usize) -> Result<Cell<'a>> {
        let Wanted { name, is_text } = &self.wanted[at];
        let data_type = &self.types[at];
        let Some(key) = position(&object.keys, name)? else {
            return Ok(Cell::Null);
        };
        if *is_text {
            return text_cell(object.values[key], name, data_type);
        }
        let cell = parse_value(object.values[key], data_type, 0)?;
        if !data_type.is_null() && !cell.fits(data_type) {
            return Err(type_mismatch(name, data_type));
        }
        Ok(cell)
    }

    /// Parses the sample, and gives its keys in order of appearance and the types of the wanted ones.
    fn survey(&self, sample: &Sample) -> Result<(Vec<String>, Vec<DataType>)> {
        let mut rows = Rows::new(self.wanted.len());
        let mut object = Object::default();
        let mut keys = Vec::<String>::new();
        let mut first_error = None;
        for_each_line(
            std::slice::from_ref(&sample.text),
            self.newline,
            |index, line| {
                if let Err(error) = object.read(line) {
                    first_error.get_or_insert(error.at_row(index.into()));
                    return;
                }
                rows.push(Place::default(), |at| self.cell(&object, at));
                for (at, key) in object.keys.iter().enumerate() {
                    let is_wanted = || {
                        self.wanted
                            .iter()
                            .any(|wanted| same_name(&wanted.name, key))
                    };
                    let is_known = keys.get(at).is_some_and(|known| known == key);
                    if !is_known
                        && (keys.len() < MOST_KEYS || is_wanted())
                        && !keys.iter().any(|known| same_name(known, key))
                    {
                        keys.push(key.to_string());
                    }
                }
            },
        );
        match first_error {
            Some(error) if keys.is_empty() => Err(error),
            _ => Ok((keys, rows.inferred_types())),
        }
    }
}

impl Parser for JsonParser {
    fn parse(&self, piece: &Piece) -> Result<Parsed> {
        let mut rows = Rows::new(self.wanted.len());
        let mut object = Object::default();
        let lines = for_each_line(&piece.lines, self.newline, |index, line| {
            let place = Place {
                row: index,
                line: index,
            };
            match object.read(line) {
                Ok(()) => rows.push(place, |at| self.cell(&object, at)),
                Err(error) => rows.push_unreadable(place, error),
            }
        });
        Ok(Parsed::of_lines(
            rows.into_batch(&self.origins, &self.types)?,
            lines,
        ))
    }
}

pub(super) fn sample(
    file: &Location,
    sample: &Sample,
    options: &InputOptions,
    wanted: &[Wanted],
) -> Result<Sampled> {
    if sample.text.trim_ascii_start().starts_with(b"[") {
        return Err(Error::data(
            "this is a JSON array, and JSON Lines has one object a line; convert it, as with jq -c '.[]'",
        ));
    }
    let stated_type = |wanted: &Wanted| match options.all_varchar && !wanted.is_text {
        true => DataType::Utf8,
        false => DataType::Null,
    };
    let mut parser = JsonParser {
        newline: sample.newline,
        wanted: wanted.to_vec(),
        origins: Vec::new(),
        types: wanted.iter().map(stated_type).collect(),
    };
    let (keys, types) = parser.survey(sample)?;
    parser.types = types.iter().map(settle_type).collect();

    let is_blank = sample.text.trim_ascii().is_empty();
    let mut unseen = Vec::new();
    for wanted in wanted {
        let origin = resolve(file, &keys, wanted);
        match &origin {
            Err(_) if is_blank => {}
            Err(error) if wanted.is_text => return Err(error.clone()),
            // A key that these rows lack may be in later ones, or in other files.
            Err(error) => unseen.push(UnseenColumn {
                name: wanted.name.clone(),
                error: error
                    .clone()
                    .advising("in the first megabyte")
                    .in_file(file),
            }),
            Ok(_) => {}
        }
        // Values are found by their keys, so any column's number serves.
        parser.origins.push(origin.unwrap_or(Origin::Column(0)));
    }
    Ok(Sampled {
        parser: Arc::new(parser),
        quoting: Quoting::Off,
        header_bytes: 0,
        description: Description {
            types,
            unseen,
            ..Description::default()
        },
    })
}
