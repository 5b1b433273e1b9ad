//! Plain text: a row a line, in the column `text`.

use std::sync::Arc;

use arrow_schema::DataType;

use super::cells::{Cell, Rows, as_text};
use super::header::looks_like_table;
use super::parser::{LineRules, Parsed, Parser, Piece, Quoting, Sampled};
use super::sample::Sample;
use crate::error::Result;
use crate::source::columns::{Origin, resolve};
use crate::source::options::DEFAULT_COLUMN;
use crate::source::reader::{Description, FoundColumn, Warning};
use crate::source::reading::Reading;

struct PlainParser {
    lines: LineRules,
    origins: Vec<Origin<usize>>,
    types: Vec<DataType>,
}

impl Parser for PlainParser {
    fn parse(&self, piece: &Piece) -> Result<Parsed> {
        let mut rows = Rows::new(self.origins.len());
        let lines = self
            .lines
            .visit(&piece.lines, &mut rows, |place, line, rows| {
                rows.push(place, |_| Ok(Cell::Text(as_text(line)?.into())));
            });
        Ok(Parsed::of_lines(
            rows.into_batch(&self.origins, &self.types)?,
            lines,
        ))
    }
}

pub(super) fn sample(file: &str, sample: &Sample, reading: &Reading) -> Result<Sampled> {
    let wanted = &reading.wanted;
    let origins = wanted
        .iter()
        .map(|wanted| resolve(file, &[DEFAULT_COLUMN], wanted));
    let origins = origins.collect::<Result<_>>().map_err(|error| {
        error.advising("the file is read as plain text, so pass ⟦input_format⟧ if it has columns")
    })?;
    let shown_type = if sample.text.trim_ascii().is_empty() {
        DataType::Null
    } else {
        DataType::Utf8
    };
    let mut warnings = Vec::new();
    if reading.options.input_format.is_none() && looks_like_table(sample) {
        warnings.push(Warning::new(
            "table",
            "this looks like a table with a header, and each whole line is read as a text; \
             set `input_format` to csv, to tsv or to text",
        ));
    }
    Ok(Sampled {
        parser: Arc::new(PlainParser {
            lines: LineRules::new(sample, reading),
            origins,
            types: vec![DataType::Utf8; wanted.len()],
        }),
        quoting: Quoting::Off,
        header_bytes: 0,
        description: Description {
            types: vec![shown_type; wanted.len()],
            columns: FoundColumn::all([DEFAULT_COLUMN]),
            warnings,
            ..Description::default()
        },
    })
}
