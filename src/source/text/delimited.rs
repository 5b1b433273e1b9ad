//! CSV and TSV: from records to rows.

use std::sync::Arc;

use arrow_schema::DataType;
use bytes::Bytes;

use super::cells::{Cell, Rows, as_text};
use super::ends::{UsualEnd, mixed_line_ends};
use super::header::Header;
use super::parser::{Parsed, Parser, Piece, Quoting, Sampled};
use super::records::{Dialect, Field, QUOTE, QuoteFault, Record, Records};
use super::sample::Sample;
use crate::error::{Error, ErrorKind, Result};
use crate::source::batch::Place;
use crate::source::columns::{Origin, Wanted, resolve};
use crate::source::options::{DEFAULT_COLUMN, InputFormat, InputOptions, LineEnds};
use crate::source::reader::{Description, FoundColumn, Warning};
use crate::source::reading::Reading;
use crate::source::types::{exact_integer, is_number, settle_type, type_mismatch};

struct DelimitedParser {
    dialect: Dialect,
    names: Vec<String>,
    /// Spreadsheets write columns without a name or a value at the end of some lines.
    named_columns: usize,
    has_header: bool,
    keeps_blank_lines: bool,
    keeps_empty_records: bool,
    /// Nothing has said, and the sample has not shown, whether a backslash escapes a quote.
    is_escape_open: bool,
    /// In a table of one column, no count of fields shows that a stray CR has cut a row.
    usual_end: Option<UsualEnd>,
    wanted: Vec<Wanted>,
    origins: Vec<Origin<usize>>,
    /// `Null` while they are being inferred.
    types: Vec<DataType>,
}

/// The rows of a piece, and how it ends.
struct PieceRows<'a> {
    rows: Rows<'a>,
    next: Place,
    unfinished_bytes: usize,
    quoting: Quoting,
}

fn explain(fault: QuoteFault) -> Error {
    let what = match fault {
        QuoteFault::Unclosed => "never closes, so the file may be cut short",
        QuoteFault::TextAfterQuote => "has text after its closing quote",
    };
    Error::data(format!(
        "a quoted field {what}; if quotes are plain text here, pass ⟦quoting=false⟧"
    ))
}

/// The settings are at fault and not the row, so skipping bad rows does not pass over this.
fn escape_in_doubt() -> Error {
    Error::new(
        ErrorKind::Conflict,
        "a backslash seems to escape a quote here, as in Spark's files; set ⟦escape⟧ to a backslash if it \
         does, and to a quote if it does not",
    )
}

impl DelimitedParser {
    fn check(&self, record: &Record, fields: &[Field], quoting: Quoting) -> Result<()> {
        if quoting == Quoting::Guessed && self.could_be_several(record, fields) {
            return Err(Error::new(
                ErrorKind::Conflict,
                "a quote opens here and closes lines later, and each of those lines could be a row; \
                 pass ⟦quoting=true⟧ or false",
            ));
        }
        if self
            .usual_end
            .is_some_and(|usual| usual.differs_in(record.raw))
        {
            return Err(mixed_line_ends());
        }
        let mut surplus = fields.iter().skip(self.names.len());
        if fields.len() < self.named_columns || !surplus.all(Field::is_blank) {
            let ends_in_cr = self.dialect.line_ends == LineEnds::Any && record.raw.ends_with(b"\r");
            let advice = match ends_in_cr {
                true => "if the CR at its end is text, pass ⟦line_ends=lf⟧",
                false => "mend it, or check ⟦delimiter⟧ and ⟦quoting⟧",
            };
            return Err(Error::data(format!(
                "the row has {} fields, not {}; {advice}",
                record.field_count,
                self.names.len()
            )));
        }
        let is_name = |(field, name): (&Field, &String)| {
            let unmarked = field.bytes.strip_prefix("\u{feff}".as_bytes());
            unmarked.unwrap_or(field.bytes) == name.as_bytes()
        };
        if self.has_header && self.named_columns > 1 && fields.iter().zip(&self.names).all(is_name)
        {
            return Err(Error::data("the row repeats the header; remove it"));
        }
        Ok(())
    }

    /// Whether a record reads as well as several rows, two of which have a stray quote.
    fn could_be_several(&self, record: &Record, fields: &[Field]) -> bool {
        let Dialect {
            delimiter,
            line_ends,
            ..
        } = self.dialect;
        let spans_lines =
            |field: &Field| line_ends.find(field.bytes).is_some() && !field.bytes.contains(&QUOTE);
        let is_row =
            |line: &[u8]| memchr::memchr_iter(delimiter, line).count() + 1 == self.names.len();
        fields.iter().any(spans_lines) && line_ends.lines(record.raw).all(is_row)
    }

    /// Whether the malformed record at the start of `text` is one of Spark's.
    fn seems_escaped(&self, text: &[u8]) -> bool {
        if !self.is_escape_open {
            return false;
        }
        let raw = match Records::new(text, self.dialect.with_backslashes(), true).next() {
            Some(Ok(record)) if record.field_count == self.names.len() => record.raw,
            Some(Err(QuoteFault::Unclosed)) => self
                .dialect
                .line_ends
                .lines(text)
                .next()
                .unwrap_or_default(),
            _ => return false,
        };
        memchr::memmem::find(raw, br#"\""#).is_some()
    }

    /// Only whole numbers are inferred, since any other value might not print as it was written.
    fn cell<'a>(&self, fields: &[Field<'a>], at: usize) -> Result<Cell<'a>> {
        let field = self.origins[at]
            .column()
            .and_then(|column| fields.get(*column));
        let Some(field) = field.filter(|field| field.is_quoted || !field.bytes.is_empty()) else {
            return Ok(Cell::Null);
        };
        let text = as_text(field.bytes)?;
        match &self.types[at] {
            DataType::Utf8 => Ok(Cell::Text(self.dialect.unescape(field, text))),
            _ if text.is_empty() => Ok(Cell::Null),
            DataType::Null => Ok(exact_integer(text).map_or(
                Cell::Text(self.dialect.unescape(field, text)),
                Cell::Integer,
            )),
            integer => exact_integer(text)
                .map(Cell::Integer)
                .ok_or_else(|| type_mismatch(&self.wanted[at].name, integer)),
        }
    }

    fn rows_of<'a>(
        &self,
        text: &'a [u8],
        mut quoting: Quoting,
        open_quote: Option<QuoteFault>,
    ) -> PieceRows<'a> {
        let mut records = Records::new(text, self.dialect, quoting != Quoting::Off);
        let mut rows = Rows::new(self.wanted.len());
        let mut next = Place::default();
        while let Some(record) = records.next() {
            match record {
                Err(QuoteFault::Unclosed) if open_quote.is_none() => break,
                Err(_) if quoting == Quoting::Undecided && !self.seems_escaped(records.rest()) => {
                    quoting = Quoting::Off;
                    records.set_quoting(false);
                }
                Err(fault) => {
                    let error = match self.seems_escaped(records.rest()) {
                        true => escape_in_doubt(),
                        false => explain(open_quote.unwrap_or(fault)),
                    };
                    rows.push_unreadable(next, error);
                    records.skip_line();
                    next.row += 1;
                    next.line += 1;
                }
                Ok(record) => {
                    let fields = &records.fields;
                    let is_quoted = fields.iter().any(|field| field.is_quoted);
                    if is_quoted && quoting == Quoting::Undecided {
                        quoting = Quoting::Guessed;
                    }
                    let is_blank = fields.iter().all(Field::is_blank);
                    let is_empty_record = self.keeps_empty_records
                        && fields.len() > 1
                        && fields.len() == self.names.len();
                    // In a file of one column, `""` is how an empty text is written.
                    if !is_blank || is_empty_record || (is_quoted && self.names.len() == 1) {
                        match self.check(&record, fields, quoting) {
                            Ok(()) => rows.push(next, |at| self.cell(fields, at)),
                            Err(error) => rows.push_unreadable(next, error),
                        }
                        next.row += 1;
                    } else if self.keeps_blank_lines {
                        rows.push(next, |_| Ok(Cell::Null));
                        next.row += 1;
                    } else {
                        rows.note_blank_line(next);
                    }
                    next.line += match fields.iter().all(|field| field.is_simple) {
                        true => 1,
                        false => self.dialect.line_ends.count(record.raw) as u32,
                    };
                }
            }
        }
        PieceRows {
            rows,
            next,
            unfinished_bytes: records.rest().len(),
            quoting,
        }
    }
}

impl Parser for DelimitedParser {
    fn parse(&self, piece: &Piece) -> Result<Parsed> {
        let text = match &piece.lines[..] {
            [only] => only.clone(),
            several => Bytes::from(several.concat()),
        };
        let found = self.rows_of(&text, piece.quoting, piece.open_quote);
        Ok(Parsed {
            batch: found.rows.into_batch(&self.origins, &self.types)?,
            rows: found.next.row,
            lines: found.next.line,
            unfinished: text.slice(text.len() - found.unfinished_bytes..),
            quoting: found.quoting,
        })
    }

    fn dialect(&self) -> Option<Dialect> {
        Some(self.dialect)
    }
}

/// Without a header, a column may be named by its number alone, and an only column is the text.
fn by_position(wanted: &Wanted, names: &[String]) -> Wanted {
    let name = match names {
        _ if wanted.name.parse::<usize>().is_ok() => format!("column{}", wanted.name),
        [only] if wanted.name == DEFAULT_COLUMN => only.clone(),
        _ => wanted.name.clone(),
    };
    wanted.renamed(&name)
}

fn find_columns(
    file: &str,
    header: &Header,
    options: &InputOptions,
    wanted: &[Wanted],
) -> Result<Vec<Origin<usize>>> {
    let find = |wanted: &Wanted| match options.header {
        false => resolve(file, &header.names, &by_position(wanted, &header.names)),
        true => resolve(file, &header.names, wanted).map_err(|error| {
            error.advising(
                "if these are not its columns, pass ⟦header=false⟧, ⟦delimiter⟧ or ⟦encoding⟧",
            )
        }),
    };
    wanted.iter().map(find).collect()
}

/// A file with nothing in it has whatever columns are wanted.
fn header_of_nothing(sample: &Sample, wanted: &[Wanted]) -> Header {
    Header {
        dialect: Dialect::new(b',', sample.line_ends),
        quoting: Quoting::On,
        names: wanted.iter().map(|wanted| wanted.name.clone()).collect(),
        bytes: sample.text.len(),
        title_lines: 0,
    }
}

pub(super) fn sample(
    file: &str,
    sample: &Sample,
    format: InputFormat,
    reading: &Reading,
) -> Result<Sampled> {
    let Reading {
        options, wanted, ..
    } = reading;
    let header = Header::detect(sample, format, reading)?;
    let origins = match &header {
        Some(header) => find_columns(file, header, options, wanted)?,
        None => (0..wanted.len()).map(Origin::Column).collect(),
    };
    let header = header.unwrap_or_else(|| header_of_nothing(sample, wanted));
    let stated_type = |wanted: &Wanted| match wanted.stays_text(options) {
        true => DataType::Utf8,
        false => DataType::Null,
    };
    let last_named = header
        .names
        .iter()
        .rposition(|name| !name.trim().is_empty());
    let mut parser = DelimitedParser {
        dialect: header.dialect,
        named_columns: last_named.map_or(0, |last| last + 1),
        usual_end: sample.usual_end.filter(|_| header.names.len() == 1),
        names: header.names,
        has_header: options.header,
        keeps_blank_lines: options.keep_blank_lines,
        keeps_empty_records: reading.is_table,
        is_escape_open: options.escape.is_none() && header.dialect.escape == QUOTE,
        wanted: wanted.to_vec(),
        origins,
        types: wanted.iter().map(stated_type).collect(),
    };

    let text = &sample.text[header.bytes..];
    let open_quote = sample.is_whole_file.then_some(QuoteFault::Unclosed);
    let rows = parser.rows_of(text, header.quoting, open_quote).rows;
    let types = rows.inferred_types();
    // Labels are judged by all of their values, so a later row may hold any text.
    let read_as = |(wanted, inferred): (&Wanted, &DataType)| match wanted.is_label() {
        true => DataType::Utf8,
        false => settle_type(inferred),
    };
    parser.types = wanted.iter().zip(&types).map(read_as).collect();

    let mut warnings = rows.numbers_kept_as_text(reading, is_number);
    if let titles @ 1.. = header.title_lines {
        warnings.push(Warning::new(
            file,
            format!("{titles} line(s) above the header were taken for a title"),
        ));
    }
    if options.escape.is_none() && header.dialect.escape != QUOTE && !sample.is_named_by_spark {
        warnings.push(Warning::new(
            "escape",
            "a backslash is taken to escape a quote, as in Spark's files; the option escape says so for every file",
        ));
    }
    let columns = FoundColumn::all(&parser.names[..parser.named_columns]);
    Ok(Sampled {
        parser: Arc::new(parser),
        quoting: header.quoting,
        header_bytes: header.bytes,
        description: Description {
            types,
            evidence: rows.evidence(reading),
            columns,
            warnings,
            has_semicolons: header.dialect.delimiter == b';',
            ..Description::default()
        },
    })
}
