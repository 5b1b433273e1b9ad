//! JSON Lines, and the layouts that a converter makes such lines of.

pub(super) mod array;
pub(super) mod conll;
pub(super) mod converter;
pub(super) mod squad;
mod values;

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::Arc;

use arrow_schema::DataType;

use self::converter::BAD_ROW;
use self::values::{Members, ValueParser};
use super::cells::{Cell, Rows, as_text};
use super::decode::Arrangement;
use super::parser::{LineRules, Parsed, Parser, Piece, Quoting, Sampled};
use super::sample::Sample;
use super::values::quoted;
use crate::error::{Error, ErrorKind, Result};
use crate::kernels::columns::list_type;
use crate::source::batch::Place;
use crate::source::columns::{Origin, Wanted, resolve, same_name};
use crate::source::options::{DEFAULT_COLUMN, InputFormat, OnBadRow};
use crate::source::reader::{Description, FoundColumn, UnseenColumn, Warning};
use crate::source::reading::Reading;
use crate::source::texts::is_passage;
use crate::source::types::{settle_type, type_mismatch};

/// Besides the wanted ones, this many of a file's keys are kept for messages.
const MOST_KEYS: usize = 1000;

struct JsonParser {
    lines: LineRules,
    arrangement: Arrangement,
    has_exact_keys: bool,
    wanted: Vec<Wanted>,
    origins: Vec<Origin<usize>>,
    /// `Null` while they are being inferred.
    types: Vec<DataType>,
}

/// What the sample holds.
struct Survey<'a> {
    /// In order of appearance.
    keys: Vec<String>,
    keys_of_objects: HashSet<Cow<'a, str>>,
    rows: Rows<'a>,
}

/// The text to tokenize. While its type is not known, it may be a string or a list of them.
fn text_cell<'a>(
    json: &'a str,
    name: &str,
    data_type: &DataType,
    parser: &mut ValueParser,
) -> Result<Cell<'a>> {
    // pandas writes a missing text as NaN.
    if json == "NaN" {
        return Ok(Cell::Null);
    }
    let cell = parser.parse(json, &DataType::Null, 0)?;
    let fits = match data_type {
        DataType::Null => cell.fits(&DataType::Utf8) || cell.fits(&list_type(DataType::Utf8)),
        known => cell.fits(known),
    };
    if fits && json.starts_with(['"', '[', 'n']) {
        return Ok(cell);
    }
    let form = if data_type.is_nested() {
        "a list of strings"
    } else {
        "a string"
    };
    Err(Error::data(format!("the value of {name:?} is not {form}")))
}

impl JsonParser {
    fn read_object<'a>(&self, line: &'a [u8], object: &mut Members<'a>) -> Result<()> {
        // Joining files can leave a byte-order mark on any line.
        let json = as_text(line)?.trim_start_matches('\u{feff}');
        if let Arrangement::Conll(_) | Arrangement::Squad = self.arrangement
            && let Some(cause) = json.strip_prefix(BAD_ROW)
        {
            return Err(Error::data(cause));
        }
        match object.read(json) {
            Ok(()) if json.trim_start().starts_with('{') => Ok(()),
            _ if !json.trim_start().starts_with('{') => Err(Error::data(
                "this is not a JSON object, and each row must be one",
            )),
            // Where the next element starts is then a guess, so the row cannot be skipped.
            Err(error) if self.arrangement == Arrangement::JsonArray => {
                Err(error.with_kind(ErrorKind::Conflict))
            }
            outcome => outcome,
        }
    }

    /// A key that is absent means null, which is how Spark writes nulls.
    fn cell<'a>(
        &self,
        object: &Members<'a>,
        at: usize,
        parser: &mut ValueParser,
    ) -> Result<Cell<'a>> {
        let wanted = &self.wanted[at];
        let data_type = &self.types[at];
        let found = if self.has_exact_keys {
            object.get_exactly(&wanted.name)
        } else {
            object.get(&wanted.name)?
        };
        let Some(json) = found else {
            return Ok(Cell::Null);
        };
        if wanted.is_text() {
            return text_cell(json, &wanted.name, data_type, parser);
        }
        let cell = parser.parse(json, data_type, 0)?;
        if !data_type.is_null() && !cell.fits(data_type) {
            return Err(type_mismatch(&wanted.name, data_type));
        }
        Ok(cell)
    }

    fn push<'a>(&self, object: &Members<'a>, place: Place, rows: &mut Rows<'a>) {
        let mut parser = ValueParser::default();
        rows.push(place, |at| {
            // A text that is also kept counts once.
            let is_again = at > 0 && self.wanted[at].name == self.wanted[0].name;
            let mut uncounted = ValueParser::default();
            self.cell(
                object,
                at,
                if is_again {
                    &mut uncounted
                } else {
                    &mut parser
                },
            )
        });
        rows.note_lone_surrogates(place, parser.lone_surrogates);
    }

    /// Adds an object's new keys to `keys`, and the wanted paths that it has.
    fn note_keys(&self, object: &Members, keys: &mut Vec<String>) {
        let is_new = |keys: &[String], key: &str| {
            !keys
                .iter()
                .any(|known| known == key || (!self.has_exact_keys && same_name(known, key)))
        };
        for (at, key) in object.keys.iter().enumerate() {
            let is_in_its_place = keys.get(at).is_some_and(|known| known == key);
            if keys.len() < MOST_KEYS && !is_in_its_place && is_new(keys, key) {
                keys.push(key.to_string());
            }
        }
        for Wanted { name, .. } in &self.wanted {
            if is_new(keys, name) && !matches!(object.get(name), Ok(None)) {
                keys.push(name.clone());
            }
        }
    }

    fn survey<'a>(&self, sample: &'a Sample) -> Result<Survey<'a>> {
        let mut rows = Rows::new(self.wanted.len());
        let mut object = Members::default();
        let mut keys = Vec::new();
        let mut keys_of_objects = HashSet::new();
        let mut first_error = None;
        let texts = std::slice::from_ref(&sample.text);
        self.lines.visit(texts, &mut rows, |place, line, rows| {
            if line.trim_ascii().is_empty() {
                return;
            }
            match self.read_object(line, &mut object) {
                Ok(()) => {
                    self.push(&object, place, rows);
                    self.note_keys(&object, &mut keys);
                    keys_of_objects.extend(object.keys_of_objects().cloned());
                }
                Err(error) => _ = first_error.get_or_insert(error.at_row(place.row.into())),
            }
        });
        match first_error {
            Some(error) if keys.is_empty() => Err(error),
            _ => Ok(Survey {
                keys,
                keys_of_objects,
                rows,
            }),
        }
    }
}

impl Parser for JsonParser {
    fn parse(&self, piece: &Piece) -> Result<Parsed> {
        let mut rows = Rows::new(self.wanted.len());
        let mut object = Members::default();
        let lines = self
            .lines
            .visit(&piece.lines, &mut rows, |place, line, rows| {
                if line.trim_ascii_start().is_empty() {
                    return rows.push(place, |_| Ok(Cell::Null));
                }
                match self.read_object(line, &mut object) {
                    Ok(()) => self.push(&object, place, rows),
                    Err(error) => rows.push_unreadable(place, error),
                }
            });
        let mut batch = rows.into_batch(&self.origins, &self.types)?;
        batch.has_split_words = matches!(self.arrangement, Arrangement::Conll(_));
        Ok(Parsed::of_lines(batch, lines))
    }
}

/// The list of texts or words in a file that is one object.
fn lone_list(sample: &Sample, key: &str) -> Option<Vec<Option<String>>> {
    let text = sample.text.trim_ascii();
    if !sample.is_whole_file || sample.form.is_converted() || sample.line_ends.find(text).is_some()
    {
        return None;
    }
    let mut object = Members::default();
    object.read(as_text(text).ok()?).ok()?;
    serde_json::from_str(object.get(key).ok()??).ok()
}

/// `{"text": [...], "label": [...]}` reads as well as the words and tags of one row. Only a file that is said to
/// be JSON Lines, and whose items are mostly single words, is taken for that.
fn check_is_no_object_of_columns(file: &str, sample: &Sample, reading: &Reading) -> Result<()> {
    let options = &reading.options;
    let text = reading
        .wanted
        .first()
        .filter(|text| text.is_text() && options.lists != Some(crate::source::ListMeaning::Words));
    let Some(items) = text.and_then(|text| lone_list(sample, &text.name)) else {
        return Ok(());
    };
    let name = file.rsplit('/').next().unwrap_or(file).to_ascii_lowercase();
    let is_one_document = name.split('.').any(|part| part == "json")
        && options.input_format != Some(InputFormat::Jsonl);
    let items = Vec::from_iter(items.iter().flatten());
    let passages = items.iter().filter(|item| is_passage(item)).count();
    if items.len() < 2 || !(is_one_document || 2 * passages > items.len()) {
        return Ok(());
    }
    Err(Error::data(format!(
        "the file is one JSON object, whose list of {} items starts with {} and seems to be a whole column; write an \
         object for each row, or pass ⟦lists=words⟧ if these are the words of one text",
        items.len(),
        quoted(items[0].as_bytes())
    )))
}

const SQUAD_ADVICE: &str = "for a SQuAD file, pass ⟦input_format=squad⟧";
const LATE_KEY_ADVICE: &str =
    "in the first megabyte; a kept key that comes later needs its type in ⟦types⟧";

fn late_key_warning(key: &str) -> Warning {
    let text =
        format!("no row of the first megabyte has the key {key:?}; a row without it gets null");
    Warning::new(key, text)
}

/// Whether the first line opens an object and holds nothing else.
fn is_pretty_printed(sample: &Sample) -> bool {
    let mut lines = sample.line_ends.lines(sample.text.trim_ascii());
    lines.next().is_some_and(|line| line.trim_ascii() == b"{")
}

pub(super) fn sample(file: &str, sample: &Sample, reading: &Reading) -> Result<Sampled> {
    if is_pretty_printed(sample) && reading.options.on_bad_row == OnBadRow::Fail {
        let cause =
            "this JSON object spans several lines; write one object a line, or an array of objects";
        return Err(Error::data(cause).at_row(0).advising(SQUAD_ADVICE));
    }
    let arrangement = sample.form.arrangement;
    let mut wanted = reading.wanted.clone();
    if matches!(arrangement, Arrangement::Conll(_))
        && let Some(text) = wanted.first_mut()
        && text.name == DEFAULT_COLUMN
    {
        *text = text.renamed(conll::WORDS);
    }
    let stated_type =
        |wanted: &Wanted| match !wanted.is_text() && wanted.stays_text(&reading.options) {
            true => DataType::Utf8,
            false => DataType::Null,
        };
    let mut parser = JsonParser {
        lines: LineRules::new(sample, reading),
        arrangement,
        has_exact_keys: reading.is_table,
        wanted: wanted.clone(),
        origins: Vec::new(),
        types: wanted.iter().map(stated_type).collect(),
    };
    let Survey {
        keys,
        keys_of_objects,
        rows,
    } = parser.survey(sample)?;
    let types = rows.inferred_types();
    parser.types = types.iter().map(settle_type).collect();

    let is_blank = sample.text.trim_ascii().is_empty();
    let mut warnings = rows.numbers_kept_as_text(reading, |_| false);
    check_is_no_object_of_columns(file, sample, reading)?;
    let mut unseen = Vec::new();
    for wanted in &wanted {
        let origin = resolve(file, &keys, wanted);
        match &origin {
            Ok(_) => {}
            Err(_) if is_blank => {}
            Err(error) if wanted.is_text() && keys.iter().any(|key| key == squad::ARTICLES) => {
                return Err(error.clone().advising(SQUAD_ADVICE));
            }
            Err(error) if wanted.is_text() => return Err(error.clone()),
            Err(_) if wanted.is_stated() => warnings.push(late_key_warning(&wanted.name)),
            // A key that these rows lack may be in later ones, or in other files.
            Err(error) => unseen.push(UnseenColumn {
                name: wanted.name.clone(),
                error: error.clone().advising(LATE_KEY_ADVICE).in_file(file),
            }),
        }
        // Values are found by their keys, so any column's number serves.
        parser.origins.push(origin.unwrap_or(Origin::Column(0)));
    }
    let column = |name: String| FoundColumn {
        holds_objects: keys_of_objects.contains(&*name),
        name,
    };
    Ok(Sampled {
        parser: Arc::new(parser),
        quoting: Quoting::Off,
        header_bytes: 0,
        description: Description {
            warnings,
            types,
            evidence: rows.evidence(reading),
            unseen,
            columns: keys.into_iter().map(column).collect(),
            ..Description::default()
        },
    })
}
