//! Finds the delimiter and the header of a CSV or TSV file, from its first block.

use super::columns::{Wanted, same_name};
use super::options::{InputFormat, InputOptions};
use super::records::{Dialect, Outcome};
use super::stream::TextStream;
use crate::error::{Error, Result};

/// How many lines of titles and notes may stand above the header.
const MOST_TITLE_LINES: usize = 30;

pub(super) struct Header {
    pub dialect: Dialect,
    pub names: Vec<String>,
    /// The bytes up to the first row of data.
    pub length: usize,
    /// The lines above the header that were not blank.
    pub title_lines: usize,
}

impl Header {
    /// `None` for a file with nothing in it. The header may lack the wanted columns.
    pub fn detect(
        stream: &TextStream,
        format: InputFormat,
        options: &InputOptions,
        wanted: &[Wanted],
    ) -> Result<Option<Self>> {
        let usual = if format == InputFormat::Tsv {
            b'\t'
        } else {
            b','
        };
        let delimiters = match options.delimiter {
            Some(delimiter) => vec![delimiter as u8],
            None if format == InputFormat::Tsv && !options.header => vec![usual],
            None => [usual]
                .into_iter()
                .chain(b",;\t|".iter().copied().filter(|&other| other != usual))
                .collect(),
        };
        let names_text = |header: &Self| {
            options.header
                && header
                    .names
                    .iter()
                    .any(|name| same_name(name, &wanted[0].name))
        };
        let mut best: Option<((bool, bool, usize), Self)> = None;
        for delimiter in delimiters {
            let mut dialect = Dialect {
                delimiter,
                newline: stream.newline,
                quoting: true,
            };
            dialect.quoting = options.quoting.unwrap_or_else(|| {
                delimiter != b'\t' || dialect.looks_quoted(stream.buffered(), stream.ended)
            });
            let mut records = Self::first_records(stream, dialect);
            let is_regular = !options.header
                && records
                    .iter()
                    .all(|record| record.names.len() == records[0].names.len());
            // A title has fewer cells than the header, so a row of data is never taken for one.
            let cells = |header: &Self| {
                header
                    .names
                    .iter()
                    .filter(|name| !name.trim().is_empty())
                    .count()
            };
            let is_below_titles = |at: usize| {
                records[..at]
                    .iter()
                    .all(|above| cells(above) < cells(&records[at]))
            };
            let at = (0..records.len())
                .find(|&at| names_text(&records[at]) && is_below_titles(at))
                .unwrap_or(0);
            if at < records.len() {
                let header = records.swap_remove(at);
                let merit = (
                    names_text(&header),
                    is_regular && header.names.len() > 1,
                    header.names.len(),
                );
                if merit.1 && best.as_ref().is_some_and(|(best, _)| best.1) {
                    return Err(Error::data(
                        "more than one character could be the delimiter; pass --delimiter",
                    ));
                }
                best = best
                    .filter(|(best, _)| *best >= merit)
                    .or(Some((merit, header)));
            }
        }
        let Some((_, mut header)) = best else {
            return Ok(None);
        };
        if !options.header {
            header.names = (0..header.names.len())
                .map(|column| format!("column{column}"))
                .collect();
            header.length = 0;
        }
        Ok(Some(header))
    }

    /// Each of the first records that are not blank, as if it were the header.
    fn first_records(stream: &TextStream, dialect: Dialect) -> Vec<Self> {
        let (mut records, mut length, mut fields) = (Vec::new(), 0, Vec::new());
        while records.len() <= MOST_TITLE_LINES {
            let rest = &stream.buffered()[length..];
            let mut outcome = dialect.split(rest, stream.ended, &mut fields);
            if matches!(outcome, Outcome::TextAfterQuote | Outcome::UnclosedQuote) {
                outcome = Dialect {
                    quoting: false,
                    ..dialect
                }
                .split(rest, stream.ended, &mut fields);
            }
            match outcome {
                Outcome::Record(bytes) => length += bytes,
                // A first record that outgrows the block still shows that the file is not empty.
                _ if records.is_empty() && !rest.trim_ascii().is_empty() => length += rest.len(),
                _ => break,
            }
            if !fields.iter().all(|field| field.is_blank()) {
                let name = |field: &super::records::Field| {
                    field
                        .text()
                        .unwrap_or_else(|_| String::from_utf8_lossy(field.bytes))
                        .into_owned()
                };
                records.push(Self {
                    dialect,
                    names: fields.iter().map(name).collect(),
                    length,
                    title_lines: records.len(),
                });
            }
        }
        records
    }
}
