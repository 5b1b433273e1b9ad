//! CSV and TSV: from records to rows.

use std::sync::Arc;

use arrow_schema::DataType;
use bytes::Bytes;

use super::cells::{Cell, Rows, as_text, exact_integer, settle_type, type_mismatch};
use super::header::Header;
use super::parser::{Parsed, Parser, Piece, Quoting, Sampled};
use super::records::{Dialect, Field, QuoteFault, Record, Records};
use super::sample::Sample;
use crate::error::{Error, ErrorKind, Result};
use crate::source::batch::Place;
use crate::source::columns::{Origin, Wanted, resolve};
use crate::source::options::{DEFAULT_COLUMN, InputFormat, InputOptions};
use crate::source::reader::Description;
use crate::storage::Location;

struct DelimitedParser {
    dialect: Dialect,
    names: Vec<String>,
    /// Spreadsheets write columns without a name or a value at the end of some lines.
    named_columns: usize,
    has_header: bool,
    wanted: Vec<Wanted>,
    origins: Vec<Origin>,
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

impl DelimitedParser {
    fn check(&self, record: &Record, fields: &[Field], quoting: Quoting) -> Result<()> {
        if quoting == Quoting::Guessed && self.could_be_several(record, fields) {
            return Err(Error::new(
                ErrorKind::Conflict,
                "a quote opens here and closes lines later, and each of those lines could be a row; \
                 pass ⟦quoting=true⟧ or false",
            ));
        }
        let mut surplus = fields.iter().skip(self.names.len());
        if fields.len() < self.named_columns || !surplus.all(Field::is_blank) {
            return Err(Error::data(format!(
                "the row has {} fields, not {}; mend it, or check ⟦delimiter⟧ and ⟦quoting⟧",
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
        let Dialect { delimiter, newline } = self.dialect;
        let spans_lines =
            |field: &Field| field.bytes.contains(&newline) && !field.bytes.contains(&b'"');
        let is_row =
            |line: &[u8]| memchr::memchr_iter(delimiter, line).count() + 1 == self.names.len();
        fields.iter().any(spans_lines)
            && record
                .raw
                .split_inclusive(|&byte| byte == newline)
                .all(is_row)
    }

    /// Only whole numbers are inferred, since any other value might not print as it was written.
    fn cell<'a>(&self, fields: &[Field<'a>], at: usize) -> Result<Cell<'a>> {
        let field = self.origins[at]
            .column()
            .and_then(|column| fields.get(column));
        let Some(field) = field.filter(|field| field.is_quoted || !field.bytes.is_empty()) else {
            return Ok(Cell::Null);
        };
        let text = as_text(field.bytes)?;
        match &self.types[at] {
            DataType::Utf8 => Ok(Cell::Text(field.unescape(text))),
            _ if text.is_empty() => Ok(Cell::Null),
            DataType::Null => {
                Ok(exact_integer(text).map_or(Cell::Text(field.unescape(text)), Cell::Integer))
            }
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
                Err(_) if quoting == Quoting::Undecided => {
                    quoting = Quoting::Off;
                    records.set_quoting(false);
                }
                Err(fault) => {
                    rows.push_unreadable(next, explain(open_quote.unwrap_or(fault)));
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
                    // In a file of one column, `""` is how an empty text is written.
                    if !is_blank || (is_quoted && self.names.len() == 1) {
                        match self.check(&record, fields, quoting) {
                            Ok(()) => rows.push(next, |at| self.cell(fields, at)),
                            Err(error) => rows.push_unreadable(next, error),
                        }
                        next.row += 1;
                    }
                    next.line += match is_quoted {
                        true => {
                            memchr::memchr_iter(self.dialect.newline, record.raw).count() as u32
                        }
                        false => 1,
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
    Wanted {
        name,
        ..wanted.clone()
    }
}

fn find_columns(
    file: &Location,
    header: &Header,
    options: &InputOptions,
    wanted: &[Wanted],
) -> Result<Vec<Origin>> {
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
        dialect: Dialect {
            delimiter: b',',
            newline: sample.newline,
        },
        quoting: Quoting::On,
        names: wanted.iter().map(|wanted| wanted.name.clone()).collect(),
        bytes: sample.text.len(),
        title_lines: 0,
    }
}

pub(super) fn sample(
    file: &Location,
    sample: &Sample,
    format: InputFormat,
    options: &InputOptions,
    wanted: &[Wanted],
) -> Result<Sampled> {
    let header = Header::detect(sample, format, options)?;
    let origins = match &header {
        Some(header) => find_columns(file, header, options, wanted)?,
        None => (0..wanted.len()).map(Origin::Column).collect(),
    };
    let header = header.unwrap_or_else(|| header_of_nothing(sample, wanted));
    let stated_type = |wanted: &Wanted| match wanted.is_text || options.all_varchar {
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
        names: header.names,
        has_header: options.header,
        wanted: wanted.to_vec(),
        origins,
        types: wanted.iter().map(stated_type).collect(),
    };

    let text = &sample.text[header.bytes..];
    let open_quote = sample.is_whole_file.then_some(QuoteFault::Unclosed);
    let types = parser
        .rows_of(text, header.quoting, open_quote)
        .rows
        .inferred_types();
    parser.types = types.iter().map(settle_type).collect();

    let titles = header.title_lines;
    let warning = format!("{file}: {titles} line(s) above the header were taken for a title");
    Ok(Sampled {
        parser: Arc::new(parser),
        quoting: header.quoting,
        header_bytes: header.bytes,
        description: Description {
            types,
            warning: (titles > 0).then_some(warning),
            ..Description::default()
        },
    })
}
