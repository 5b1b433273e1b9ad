//! `wordpiece inspect`

use arrow_array::RecordBatch;
use clap::Args;
use serde_json::json;

use super::display::{Table, count, print, print_json, size};
use super::encode::describe_totals;
use crate::error::{Error, ErrorKind, InFile, Result};
use crate::kernels::{self, columns::MODEL_INPUTS};
use crate::parquet_io::{ParquetFile, RowGroupDecoder};
use crate::runtime::block_on;
use crate::shards::Run;
use crate::shards::checks::fetch_columns;
use crate::shards::manifest::Histogram;
use crate::storage::{Location, PinnedFile};

const LISTED_BAD_ROWS: usize = 20;
const SHOWN_CHARACTERS: usize = 160;

/// Show a run's settings, totals, row lengths and first rows
#[derive(Args, Debug)]
pub(super) struct Inspect {
    /// The output folder of `wordpiece encode`
    #[arg(value_name = "DIR_OR_URL")]
    folder: String,
    /// How many of the first row group's rows to decode
    #[arg(long, default_value_t = 3, value_name = "N")]
    rows: usize,
    /// Print JSON, with every recorded bad row
    #[arg(long)]
    json: bool,
}

/// The ids of the first rows of a shard that has rows.
async fn first_ids(shard: Location, rows: usize) -> Result<Option<RecordBatch>> {
    let file = PinnedFile::find(shard).await?;
    let file = ParquetFile::open(
        file.ok_or_else(|| Error::new(ErrorKind::NotFound, "the shard is missing"))?,
    )
    .await?;
    let fields = file.fields()?;
    let column = fields
        .find(MODEL_INPUTS[0])
        .filter(|_| file.metadata.num_row_groups() > 0);
    let (column, _) =
        column.ok_or_else(|| Error::data("the shard is damaged; run wordpiece verify"))?;
    let pages = fetch_columns(&file, 0, file.leaves_of(&[column])).await?;
    RowGroupDecoder::new(
        &file,
        0,
        file.descriptor(),
        &fields,
        pages,
        rows.min(1 << 17),
    )?
    .next_batch()
}

fn first_rows(run: &Run, rows: usize) -> Result<Vec<String>> {
    let mut shards = run.manifest.shards.iter();
    let Some(shard) = shards.find(|shard| rows > 0 && shard.note.totals.rows > 0) else {
        return Ok(Vec::new());
    };
    let location = run.folder.join(&shard.name);
    let Some(batch) = block_on(first_ids(location.clone(), rows)).in_file(&location)? else {
        return Ok(Vec::new());
    };
    let texts = kernels::decode(&run.tokenizer()?, batch.column(0), true).in_file(&location)?;
    Ok(texts.iter().flatten().map(String::from).collect())
}

impl Inspect {
    pub fn run(&self) -> Result<()> {
        let run = Run::open(&self.folder)?;
        let manifest = &run.manifest;
        let totals = run.totals();
        let samples = first_rows(&run, self.rows)?;
        let mut histogram = Histogram::default();
        for shard in manifest.shards.iter() {
            histogram.merge(&shard.note.length_histogram);
        }
        let buckets = || histogram.buckets().skip_while(|&(_, _, rows)| rows == 0);
        let bad_rows = manifest
            .shards
            .iter()
            .flat_map(|shard| &shard.note.skipped_rows);
        let bad_rows = bad_rows.map(|bad| {
            (
                manifest
                    .inputs
                    .get(bad.input)
                    .map_or("", |input| input.url.as_str()),
                bad.row,
                &bad.cause,
            )
        });
        let bytes = manifest.shards.iter().map(|shard| shard.bytes).sum();
        if self.json {
            return print_json(&json!({
                "tokenizer": manifest.tokenizer, "settings": manifest.settings, "columns": manifest.columns, "totals": totals,
                "input_files": manifest.inputs.len(), "shards": manifest.shards.len(), "shard_bytes": bytes,
                "padding_share": totals.padding_tokens as f64 / (totals.tokens + totals.padding_tokens).max(1) as f64,
                "lengths": Vec::from_iter(buckets().map(|(from, to, rows)| json!({"from": from, "to": to, "rows": rows}))),
                "bad_rows": Vec::from_iter(bad_rows.map(|(file, row, cause)| json!({"file": file, "row_index": row, "cause": cause}))),
                "samples": samples,
            }));
        }
        let mut overview = Table::default();
        overview.row([
            "tokenizer",
            &format!(
                "{} ({})",
                manifest.tokenizer.name, manifest.tokenizer.fingerprint
            ),
        ]);
        overview.row([
            "columns",
            &Vec::from_iter(manifest.columns.iter().map(|column| column.name.as_str())).join(", "),
        ]);
        overview.row([
            "input",
            &format!(
                "{} file(s), {} of text",
                count(manifest.inputs.len() as u64),
                size(totals.text_bytes)
            ),
        ]);
        overview.row([
            "shards",
            &format!("{}, {}", count(manifest.shards.len() as u64), size(bytes)),
        ]);
        describe_totals(&totals, &mut overview);

        let mut settings = Table::default();
        for (name, value) in manifest
            .settings
            .iter()
            .filter(|(_, value)| !value.is_null() && **value != json!([]))
        {
            settings.row([
                name.clone(),
                value
                    .as_str()
                    .map_or_else(|| value.to_string(), String::from),
            ]);
        }
        let mut lengths = Table::right_aligned([0, 1]);
        let most = buckets().map(|bucket| bucket.2).max().unwrap_or(1);
        for (from, to, rows) in buckets() {
            let range = if from == to {
                to.to_string()
            } else {
                format!("{from} to {to}")
            };
            lengths.row([
                range,
                count(rows),
                "█".repeat((40.0 * rows as f64 / most as f64).ceil() as usize),
            ]);
        }
        let mut decoded = Table::default();
        let mut skipped = Table::default();
        for text in &samples {
            decoded.row([text
                .char_indices()
                .nth(SHOWN_CHARACTERS)
                .map_or_else(|| text.clone(), |(end, _)| format!("{}…", &text[..end]))]);
        }
        for (file, row, cause) in bad_rows.take(LISTED_BAD_ROWS) {
            skipped.row([format!("{file}: row {}: {cause}", row + 1)])
        }
        let sections = [
            ("Settings", settings),
            ("Rows by tokens", lengths),
            ("First rows", decoded),
            ("First bad rows", skipped),
        ];
        let sections = sections.map(|(title, table)| {
            Some(table.render())
                .filter(|body| !body.is_empty())
                .map(|body| format!("\n{title}\n{body}"))
        });
        print(
            &sections
                .into_iter()
                .flatten()
                .fold(overview.render(), |text, section| text + &section),
        )
    }
}
