//! CSV and TSV input.

use arrow_schema::DataType;

use super::cells::{Cell, Rows, exact_integer, settle, type_mismatch};
use super::columns::{Origin, Wanted, resolve};
use super::header::Header;
use super::options::{DEFAULT_COLUMN, InputFormat, InputOptions};
use super::records::{Dialect, Field, Outcome};
use super::stream::TextStream;
use super::{PartReader, Unparsed};
use crate::error::{Error, ErrorKind, Result};
use crate::storage::Location;

/// The columns of one file.
struct Table {
    names: Vec<String>,
    has_header: bool,
    wanted: Vec<Wanted>,
    origins: Vec<Origin>,
    /// `Null` while they are being inferred.
    types: Vec<DataType>,
}

/// How far reading has come.
#[derive(Clone, Copy)]
struct State {
    dialect: Dialect,
    /// Quoting was guessed, and no field has opened with a quote yet.
    quoting_is_open: bool,
    quoting_is_guessed: bool,
    next_row: u64,
    next_line: u64,
}

pub(crate) struct DelimitedReader {
    stream: TextStream,
    table: Table,
    state: State,
    pub title_lines: usize,
    /// `Null` for a column whose first rows show no value.
    pub inferred: Vec<DataType>,
}

impl Table {
    fn check(&self, fields: &[Field]) -> Result<()> {
        // Spreadsheets write columns without a name or a value at the end of some lines.
        let named = self
            .names
            .iter()
            .rposition(|name| !name.trim().is_empty())
            .map_or(0, |last| last + 1);
        if fields.len() < named
            || fields
                .iter()
                .skip(self.names.len())
                .any(|field| !field.is_blank())
        {
            let (found, expected) = (fields.len(), self.names.len());
            return Err(Error::data(format!(
                "the row has {found} fields, not {expected}; mend it, or check --delimiter and --quoting"
            )));
        }
        let is_name = |(field, name): (&Field, &String)| {
            field
                .bytes
                .strip_prefix("\u{feff}".as_bytes())
                .unwrap_or(field.bytes)
                == name.as_bytes()
        };
        if self.has_header && named > 1 && fields.iter().zip(&self.names).all(is_name) {
            return Err(Error::data("the row repeats the header; remove it"));
        }
        Ok(())
    }

    /// Whether a record reads as well as several rows, two of which have a stray quote.
    fn could_be_several(&self, record: &[u8], fields: &[Field], dialect: Dialect) -> bool {
        let spans_lines = |field: &Field| {
            field.is_quoted
                && field.bytes.contains(&dialect.newline)
                && !field.bytes.contains(&b'"')
        };
        let is_row = |line: &[u8]| {
            memchr::memchr_iter(dialect.delimiter, line).count() + 1 == self.names.len()
        };
        fields.iter().any(spans_lines)
            && record
                .split_inclusive(|&byte| byte == dialect.newline)
                .all(is_row)
    }

    /// Only whole numbers are inferred, since any other value might not print as it was written.
    fn cell<'a>(&self, fields: &[Field<'a>], at: usize) -> Result<Cell<'a>> {
        let field = if let Origin::Column(column) = self.origins[at] {
            fields.get(column)
        } else {
            None
        };
        let Some(field) = field.filter(|field| field.is_quoted || !field.bytes.is_empty()) else {
            return Ok(Cell::Null);
        };
        let text = field.text()?;
        match &self.types[at] {
            DataType::Utf8 => Ok(Cell::Text(text)),
            _ if text.is_empty() => Ok(Cell::Null),
            DataType::Null => Ok(exact_integer(&text).map_or(Cell::Text(text), Cell::Integer)),
            integer => exact_integer(&text)
                .map(Cell::Integer)
                .ok_or_else(|| type_mismatch(&self.wanted[at].name, integer)),
        }
    }

    /// Parses the whole records of `bytes`, and says how many bytes they took.
    fn parse<'a>(&self, bytes: &'a [u8], ended: bool, state: &mut State) -> (Rows<'a>, usize) {
        let (mut rows, mut fields, mut at) = (Rows::new(self.wanted.len()), Vec::new(), 0);
        loop {
            let (rest, newline) = (&bytes[at..], state.dialect.newline);
            let (length, verdict) = match state.dialect.split(rest, ended, &mut fields) {
                Outcome::Incomplete => break,
                Outcome::Record(length)
                    if state.quoting_is_guessed
                        && self.could_be_several(&rest[..length], &fields, state.dialect) =>
                {
                    let cause = "a quote opens here and closes lines later, and each of those lines could be a row; pass --quoting true or false";
                    (length, Err(Error::new(ErrorKind::Conflict, cause)))
                }
                Outcome::Record(length) => (length, self.check(&fields)),
                _ if state.quoting_is_open => {
                    (state.dialect.quoting, state.quoting_is_open) = (false, false);
                    continue;
                }
                fault => {
                    let Some(line) = memchr::memchr(newline, rest)
                        .map(|end| end + 1)
                        .or(ended.then_some(rest.len()))
                    else {
                        break;
                    };
                    let cause = if fault == Outcome::UnclosedQuote {
                        "never closes, so the file may be cut short"
                    } else {
                        "has text after its closing quote"
                    };
                    fields = vec![Field {
                        bytes: rest,
                        is_quoted: true,
                    }];
                    (
                        line,
                        Err(Error::data(format!(
                            "a quoted field {cause}; if quotes are plain text here, pass --quoting false"
                        ))),
                    )
                }
            };
            let is_quoted = fields.iter().any(|field| field.is_quoted);
            state.quoting_is_open &= !is_quoted;
            // In a file of one column, `""` is how an empty text is written.
            if !fields.iter().all(Field::is_blank) || (is_quoted && self.names.len() == 1) {
                rows.push(state.next_row, state.next_line, |column| {
                    verdict.clone().and_then(|()| self.cell(&fields, column))
                });
                state.next_row += 1;
            }
            state.next_line += if is_quoted {
                memchr::memchr_iter(newline, &rest[..length]).count() as u64
            } else {
                1
            };
            at += length;
        }
        (rows, at)
    }
}

impl DelimitedReader {
    pub(super) fn open(
        file: &Location,
        mut stream: TextStream,
        format: InputFormat,
        options: &InputOptions,
        wanted: &[Wanted],
    ) -> Result<Self> {
        let mut wanted = wanted.to_vec();
        let empty = || Header {
            dialect: Dialect {
                delimiter: b',',
                newline: stream.newline,
                quoting: true,
            },
            names: wanted.iter().map(|wanted| wanted.name.clone()).collect(),
            length: stream.buffered().len(),
            title_lines: 0,
        };
        let header = Header::detect(&stream, format, options, &wanted)?;
        let (
            is_empty,
            Header {
                dialect,
                names,
                length,
                title_lines,
            },
        ) = (header.is_none(), header.unwrap_or_else(empty));
        for wanted in wanted.iter_mut().filter(|_| !options.header && !is_empty) {
            if wanted.name.parse::<usize>().is_ok() {
                wanted.name.insert_str(0, "column");
            } else if wanted.name == DEFAULT_COLUMN && names.len() == 1 {
                wanted.name.clone_from(&names[0]);
            }
        }
        let advice = if options.header {
            ". If these are not its columns, pass --no-header, --delimiter or --encoding"
        } else {
            ""
        };
        let origins = match is_empty {
            true => (0..wanted.len()).map(Origin::Column).collect(),
            false => resolve(file, &names, &wanted, advice)?,
        };
        let next_line =
            1 + memchr::memchr_iter(dialect.newline, &stream.buffered()[..length]).count() as u64;
        stream.consume(length);
        let quoting_is_open =
            options.quoting.is_none() && dialect.delimiter == b'\t' && dialect.quoting;
        let state = State {
            dialect,
            quoting_is_open,
            quoting_is_guessed: quoting_is_open,
            next_row: 0,
            next_line,
        };
        let types = wanted
            .iter()
            .map(|wanted| {
                if wanted.is_text || options.all_varchar {
                    DataType::Utf8
                } else {
                    DataType::Null
                }
            })
            .collect();
        let mut table = Table {
            names,
            has_header: options.header,
            wanted,
            origins,
            types,
        };
        let inferred = table
            .parse(stream.buffered(), stream.ended, &mut state.clone())
            .0
            .inferred_types();
        table.types = inferred.iter().map(settle).collect();
        Ok(Self {
            stream,
            table,
            state,
            title_lines,
            inferred,
        })
    }
}

impl PartReader for DelimitedReader {
    fn next(&mut self) -> Result<Option<Unparsed>> {
        loop {
            let (rows, length) =
                self.table
                    .parse(self.stream.buffered(), self.stream.ended, &mut self.state);
            let batch = (!rows.is_empty()).then(|| {
                rows.into_batch(
                    &self.table.origins,
                    &self.table.types,
                    self.stream.fraction(),
                )
            });
            self.stream.consume(length);
            if batch.is_some() || self.stream.ended {
                return Ok(batch.map(|batch| Box::new(|| batch) as Unparsed));
            }
            let is_in_quotes = self.state.dialect.quoting
                && memchr::memchr(self.state.dialect.newline, self.stream.buffered()).is_some();
            self.stream.fill().map_err(|error| {
                let error = if is_in_quotes {
                    error
                        .advising("a quote is open here; if it is plain text, pass --quoting false")
                } else {
                    error
                };
                error
                    .at_row(self.state.next_row)
                    .at_line(self.state.next_line)
            })?;
        }
    }
}
