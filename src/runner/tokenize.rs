//! The first parallel map: from a batch of input to its encoded rows.

use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_schema::DataType;

use super::blueprint::Blueprint;
use super::kept;
use super::settings::OnNull;
use crate::column_types::value_bytes;
use crate::error::{Error, ErrorKind, Result};
use crate::kernels::batch::BatchEncoder;
use crate::kernels::text::Strings;
use crate::options::Extra;
use crate::shards::chunk::{Chunk, InputRow, Store, Tokenized};
use crate::shards::manifest::{FormatVersion, SkippedRow};
use crate::source::{InputBatch, Place};

/// The most that the windows of one row may repeat of its kept values.
const MOST_REPEATED_BYTES: u64 = 1 << 30;

/// Where a batch stands in its job.
pub(super) struct BatchOrigin<'a> {
    /// The index of its file among the inputs, and of its part in the unit.
    pub input: usize,
    pub part: usize,
    /// Earlier shards hold the rows before this one.
    pub first_row: u64,
    /// What turns its row numbers into the file's. It may be slow.
    pub rows_before: &'a dyn Fn() -> Result<u64>,
}

/// A batch while its rows are being encoded.
struct Work<'a> {
    blueprint: &'a Blueprint,
    batch: &'a InputBatch,
    origin: &'a BatchOrigin<'a>,
    encoder: BatchEncoder<'a>,
    /// The kept columns of strings that have come as bytes.
    unchecked: Vec<Strings<'a>>,
    rows: Vec<InputRow>,
    /// For each row of the batch's columns that gave output, its place in `rows`.
    written: Vec<Option<usize>>,
}

pub(super) fn tokenize(
    blueprint: &Blueprint,
    mut batch: InputBatch,
    origin: &BatchOrigin,
) -> Result<Tokenized> {
    let mut unreadable = std::mem::take(&mut batch.unreadable).into_iter().peekable();
    let mut work = Work::new(blueprint, &batch, origin)?;
    for (index, &place) in batch.places.iter().enumerate() {
        while let Some(bad) = unreadable.next_if(|bad| bad.place.row < place.row) {
            work.push_bad(bad.place, bad.error)?;
        }
        if batch.number(place) >= origin.first_row {
            work.push(index, place)?;
        }
    }
    for bad in unreadable {
        work.push_bad(bad.place, bad.error)?;
    }
    work.finish()
}

impl<'a> Work<'a> {
    fn new(
        blueprint: &'a Blueprint,
        batch: &'a InputBatch,
        origin: &'a BatchOrigin,
    ) -> Result<Self> {
        let (input, kept) = blueprint.settings.split(&batch.columns);
        let mut unchecked = Vec::new();
        for (column, field) in kept.iter().zip(blueprint.format.schema.fields()) {
            if *field.data_type() == DataType::Utf8 && *column.data_type() == DataType::BinaryView {
                unchecked.push(Strings::new(column)?);
            }
        }
        let layout = &blueprint.shape.layout;
        let mut encoder =
            BatchEncoder::new(&blueprint.tokenizer, layout, input)?.deferring_windows();
        encoder.reserve(batch.places.len(), layout);
        Ok(Self {
            blueprint,
            batch,
            origin,
            encoder,
            unchecked,
            rows: Vec::with_capacity(batch.places.len()),
            written: vec![None; batch.places.len()],
        })
    }

    fn encode(&mut self, index: usize) -> Result<bool> {
        for strings in &self.unchecked {
            strings.get(index)?;
        }
        self.encoder
            .push(index, self.blueprint.settings.on_null == OnNull::Empty)
    }

    #[inline]
    fn push(&mut self, index: usize, place: Place) -> Result<()> {
        let first_row = self.encoder.out.rows.len() as u32;
        let first_deferred = self.encoder.deferred.len();
        let is_null = match self.encode(index) {
            Ok(is_whole) => !is_whole,
            Err(error) => return self.push_bad(place, error),
        };
        if is_null && self.blueprint.settings.on_null == OnNull::Fail {
            let error = Error::data("the text is null; ⟦on_null=empty⟧ or skip would go on");
            return Err(self.batch.locate(error, place));
        }
        let (store, rows) = match self.encoder.deferred.get(first_deferred) {
            Some(deferred) => (
                Store::Deferred(first_deferred as u32),
                0..deferred.windows.len() as u32,
            ),
            None => (
                Store::Encoded,
                first_row..self.encoder.out.rows.len() as u32,
            ),
        };
        self.written[index] = (!rows.is_empty()).then_some(self.rows.len());
        self.rows.push(InputRow {
            number: self.batch.number(place),
            text_bytes: self.encoder.last_bytes as u32,
            kept_bytes: 0,
            is_null,
            store,
            rows,
            skipped: None,
        });
        Ok(())
    }

    fn push_bad(&mut self, place: Place, error: Error) -> Result<()> {
        let number = self.batch.number(place);
        if number < self.origin.first_row {
            return Ok(());
        }
        let on_bad_row = self.blueprint.settings.input.on_bad_row;
        let error = on_bad_row.judge(self.batch.locate(error, place))?;
        let skipped = SkippedRow {
            input: self.origin.input,
            row: (self.origin.rows_before)()? + number,
            cause: error.cause().into(),
        };
        self.rows.push(InputRow {
            number,
            text_bytes: 0,
            kept_bytes: 0,
            is_null: false,
            store: Store::Encoded,
            rows: 0..0,
            skipped: Some(Box::new(skipped)),
        });
        Ok(())
    }

    /// Converts the kept columns, and notes how much of them each row holds.
    fn keep(&mut self) -> Result<Vec<ArrayRef>> {
        let (_, columns) = self.blueprint.settings.split(&self.batch.columns);
        if columns.is_empty() {
            return Ok(Vec::new());
        }
        let usable: Vec<bool> = self.written.iter().map(Option::is_some).collect();
        let typed = columns.iter().zip(self.blueprint.format.schema.fields());
        let kept = typed.map(|(column, field)| kept::convert(column, &usable, field));
        let kept: Vec<ArrayRef> = kept.collect::<Result<_>>()?;

        let limits_repeats = self.blueprint.version != FormatVersion::First;
        for (index, written) in self.written.iter().enumerate() {
            let Some(written) = *written else { continue };
            let row = &mut self.rows[written];
            let bytes: usize = kept
                .iter()
                .map(|column| value_bytes(column, index..index + 1))
                .sum();
            row.kept_bytes = bytes as u32;
            let repeats = row.rows.len() as u64 - 1;
            if limits_repeats && bytes as u64 * repeats > MOST_REPEATED_BYTES {
                return Err(self
                    .batch
                    .locate(too_repetitive(row), self.batch.places[index]));
            }
        }
        Ok(kept)
    }

    fn file_rows(&self) -> Result<Vec<u64>> {
        if !self.blueprint.settings.options.wants(Extra::SourceRow) {
            return Ok(Vec::new());
        }
        let rows_before = (self.origin.rows_before)()?;
        let places = self.batch.places.iter();
        Ok(places
            .map(|&place| rows_before + self.batch.number(place))
            .collect())
    }

    fn finish(mut self) -> Result<Tokenized> {
        let chunk = Chunk {
            kept: self.keep()?,
            file_rows: self.file_rows()?,
            encoded: self.encoder.out,
            deferred: self.encoder.deferred,
            input: self.origin.input,
        };
        Ok(Tokenized {
            part: self.origin.part,
            chunk: Arc::new(chunk),
            rows: self.rows,
        })
    }
}

/// The settings are at fault and not the row, so skipping bad rows does not pass over this.
fn too_repetitive(row: &InputRow) -> Error {
    let cause = format!(
        "each of the row's {} windows would repeat {} bytes of kept columns; keep an id in place of the \
         text, or ask for ⟦with=source_row⟧ and ⟦with=offset_mapping⟧",
        row.rows.len(),
        row.kept_bytes
    );
    Error::new(ErrorKind::Conflict, cause)
}
