//! Plain text: a row a line, in the column `text`.

use std::sync::Arc;

use arrow_schema::DataType;

use super::cells::{Cell, Rows, as_text};
use super::parser::{Parsed, Parser, Piece, Quoting, Sampled, for_each_line};
use super::sample::Sample;
use crate::error::Result;
use crate::source::batch::Place;
use crate::source::columns::{Origin, Wanted, resolve};
use crate::source::options::DEFAULT_COLUMN;
use crate::source::reader::Description;
use crate::storage::Location;

struct PlainParser {
    newline: u8,
    origins: Vec<Origin>,
    types: Vec<DataType>,
}

impl Parser for PlainParser {
    fn parse(&self, piece: &Piece) -> Result<Parsed> {
        let mut rows = Rows::new(self.origins.len());
        let lines = for_each_line(&piece.lines, self.newline, |index, line| {
            let place = Place {
                row: index,
                line: index,
            };
            rows.push(place, |_| Ok(Cell::Text(as_text(line)?.into())));
        });
        Ok(Parsed::of_lines(
            rows.into_batch(&self.origins, &self.types)?,
            lines,
        ))
    }
}

pub(super) fn sample(file: &Location, sample: &Sample, wanted: &[Wanted]) -> Result<Sampled> {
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
    Ok(Sampled {
        parser: Arc::new(PlainParser {
            newline: sample.newline,
            origins,
            types: vec![DataType::Utf8; wanted.len()],
        }),
        quoting: Quoting::Off,
        header_bytes: 0,
        description: Description {
            types: vec![shown_type; wanted.len()],
            ..Description::default()
        },
    })
}
