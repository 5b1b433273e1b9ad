//! Prints query results.

use std::io::{IsTerminal, Write};
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, StringArray};
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::arrow::util::pretty::pretty_format_batches;
use datafusion::arrow::{csv, json};
use datafusion::common::Result;
use datafusion::execution::SendableRecordBatchStream;
use futures::TryStreamExt;
use wordpiece_arrow::internal::printable;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(super) enum Format {
    Table,
    Csv,
    /// One object a line
    Json,
}

/// Every column as strings, since CSV has no lists. Line ends stay, for the sake of `EXPLAIN`.
fn as_text(batch: &RecordBatch, for_terminal: bool) -> Result<RecordBatch> {
    let clean = |text: &str| {
        if for_terminal {
            Vec::from_iter(text.split('\n').map(printable)).join("\n")
        } else {
            text.to_owned()
        }
    };
    let mut columns = Vec::new();
    for (field, column) in batch.schema_ref().fields().iter().zip(batch.columns()) {
        let (formatter, nulls) = (
            ArrayFormatter::try_new(column, &FormatOptions::new().with_null("NULL"))?,
            column.logical_nulls(),
        );
        let is_shown = |row| for_terminal || nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
        let cell = |row| {
            is_shown(row)
                .then(|| {
                    formatter
                        .value(row)
                        .try_to_string()
                        .map(|text| clean(&text))
                })
                .transpose()
        };
        let cells: StringArray = (0..column.len()).map(cell).collect::<Result<_, _>>()?;
        columns.push((clean(field.name()), Arc::new(cells) as ArrayRef, true));
    }
    Ok(RecordBatch::try_from_iter_with_nullable(columns)?)
}

impl Format {
    pub async fn print(self, mut results: SendableRecordBatchStream) -> Result<()> {
        let (no_rows, mut stdout) = (RecordBatch::new_empty(results.schema()), std::io::stdout());
        if no_rows.num_columns() == 0 {
            return results.try_for_each(async |_| Ok(())).await;
        }
        let for_terminal = self == Self::Table || stdout.is_terminal();
        let (mut table, mut next, mut is_first) = (Vec::new(), Some(no_rows), true);
        while let Some(batch) = next {
            let mut text = Vec::new();
            match self {
                Self::Table => table.push(as_text(&batch, true)?),
                Self::Csv => csv::WriterBuilder::new()
                    .with_header(is_first)
                    .build(&mut text)
                    .write(&as_text(&batch, for_terminal)?)?,
                Self::Json => json::WriterBuilder::new()
                    .with_explicit_nulls(true)
                    .build::<_, json::writer::LineDelimited>(&mut text)
                    .write(&batch)?,
            }
            stdout.write_all(&text)?;
            (next, is_first) = (results.try_next().await?, false);
        }
        if self == Self::Table {
            writeln!(stdout, "{}", pretty_format_batches(&table)?)?;
        }
        Ok(stdout.flush()?)
    }
}
