//! Prints query results.

use std::io::{IsTerminal, Write, stdout};
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StringBuilder};
use datafusion::arrow::json;
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::arrow::util::pretty::pretty_format_batches;
use datafusion::common::Result;
use datafusion::execution::SendableRecordBatchStream;
use futures::TryStreamExt;
use wordpiece_arrow::frontend::{printable, printable_json};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(super) enum OutputFormat {
    Table,
    Csv,
    /// One object a line
    Json,
}

/// Line ends stay, for the sake of `EXPLAIN`.
fn shown(text: &str, for_terminal: bool) -> String {
    if for_terminal {
        Vec::from_iter(text.split('\n').map(printable)).join("\n")
    } else {
        text.to_owned()
    }
}

fn column_as_text(column: &ArrayRef, for_terminal: bool) -> Result<ArrayRef> {
    let formatter = ArrayFormatter::try_new(column, &FormatOptions::new().with_null("NULL"))?;
    let nulls = column.logical_nulls();
    let mut cells = StringBuilder::new();
    for row in 0..column.len() {
        let is_null = nulls.as_ref().is_some_and(|nulls| nulls.is_null(row));
        if is_null && !for_terminal {
            cells.append_null();
        } else {
            cells.append_value(shown(&formatter.value(row).try_to_string()?, for_terminal));
        }
    }
    Ok(Arc::new(cells.finish()))
}

/// Every column as strings, since CSV has no lists.
fn as_text(batch: &RecordBatch, for_terminal: bool) -> Result<RecordBatch> {
    let mut columns = Vec::new();
    for (field, column) in batch.schema_ref().fields().iter().zip(batch.columns()) {
        let name = shown(field.name(), for_terminal);
        columns.push((name, column_as_text(column, for_terminal)?, true));
    }
    Ok(RecordBatch::try_from_iter_with_nullable(columns)?)
}

/// Null is nothing, and an empty text is `""`. Arrow's writer makes the two alike.
fn csv_line<'a>(cells: impl Iterator<Item = Option<&'a str>>) -> String {
    let field = |cell: Option<&str>| match cell {
        Some(text) if text.is_empty() || text.contains([',', '"', '\r', '\n']) => {
            format!("\"{}\"", text.replace('"', "\"\""))
        }
        plain => plain.unwrap_or_default().to_owned(),
    };
    Vec::from_iter(cells.map(field)).join(",") + "\n"
}

fn print_csv(batch: &RecordBatch, with_header: bool) -> Result<()> {
    let batch = as_text(batch, stdout().is_terminal())?;
    let mut text = String::new();
    if with_header {
        let fields = batch.schema_ref().fields().iter();
        text += &csv_line(fields.map(|field| Some(field.name().as_str())));
    }
    let columns = Vec::from_iter(batch.columns().iter().map(AsArray::as_string::<i32>));
    for row in 0..batch.num_rows() {
        text += &csv_line(
            columns
                .iter()
                .map(|column| column.is_valid(row).then(|| column.value(row))),
        );
    }
    Ok(stdout().write_all(text.as_bytes())?)
}

fn print_json(batch: &RecordBatch) -> Result<()> {
    let mut text = Vec::new();
    json::WriterBuilder::new()
        .with_explicit_nulls(true)
        .build::<_, json::writer::LineDelimited>(&mut text)
        .write(batch)?;
    let text = String::from_utf8_lossy(&text);
    Ok(stdout().write_all(printable_json(&text).as_bytes())?)
}

impl OutputFormat {
    pub async fn print(self, mut results: SendableRecordBatchStream) -> Result<()> {
        let no_rows = RecordBatch::new_empty(results.schema());
        if no_rows.num_columns() == 0 {
            return results.try_for_each(async |_| Ok(())).await;
        }
        match self {
            Self::Table => {
                let mut table = vec![as_text(&no_rows, true)?];
                while let Some(batch) = results.try_next().await? {
                    table.push(as_text(&batch, true)?);
                }
                writeln!(stdout(), "{}", pretty_format_batches(&table)?)?;
            }
            Self::Csv => {
                print_csv(&no_rows, true)?;
                while let Some(batch) = results.try_next().await? {
                    print_csv(&batch, false)?;
                }
            }
            Self::Json => {
                while let Some(batch) = results.try_next().await? {
                    print_json(&batch)?;
                }
            }
        }
        Ok(stdout().flush()?)
    }
}
