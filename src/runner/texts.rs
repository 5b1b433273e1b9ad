//! Encodes the text columns of a batch in step, so that a row is in all of them or in none.

use arrow_array::ArrayRef;

use super::layouts::RowLayouts;
use super::resolved::ResolvedPlan;
use super::settings::TextColumns;
use super::targets::Mark;
use crate::error::Result;
use crate::kernels::Input;
use crate::kernels::batch::BatchEncoder;

pub(super) struct TextEncoders<'a> {
    pub first: BatchEncoder<'a>,
    /// Those of the later text columns. A job that has any cuts no windows, so their rows match one to one.
    pub more: Vec<BatchEncoder<'a>>,
    /// The bytes of text in the last row.
    pub last_bytes: usize,
    layouts: &'a RowLayouts,
}

impl<'a> TextEncoders<'a> {
    pub fn new(
        resolved: &'a ResolvedPlan,
        columns: TextColumns<'a, ArrayRef>,
        word_labels: Option<&'a ArrayRef>,
    ) -> Result<Self> {
        let encoder_of = |index: usize| -> Result<BatchEncoder<'a>> {
            let layout = &resolved.layouts.texts[index];
            let input = Input {
                labels: word_labels.map(AsRef::as_ref),
                ..columns.input(index)
            };
            let mut encoder =
                BatchEncoder::new(&resolved.tokenizer, layout, input)?.deferring_windows();
            encoder.reserve(input.text.len(), layout);
            Ok(encoder)
        };
        Ok(Self {
            first: encoder_of(0)?,
            more: (1..columns.texts.len())
                .map(encoder_of)
                .collect::<Result<_>>()?,
            last_bytes: 0,
            layouts: &resolved.layouts,
        })
    }

    /// Drops the rows that have been written since `mark`.
    pub fn take_back(&mut self, mark: Mark) {
        for encoder in self.all() {
            encoder.take_back(mark.rows);
        }
        self.first.deferred.truncate(mark.deferred);
    }

    fn all(&mut self) -> impl Iterator<Item = &mut BatchEncoder<'a>> {
        std::iter::once(&mut self.first).chain(&mut self.more)
    }

    /// As [`BatchEncoder::count`], over all the texts.
    pub fn count(
        &mut self,
        row: usize,
        null_is_empty: bool,
        enough: usize,
    ) -> Result<Option<usize>> {
        let mut tokens = 0;
        for encoder in self.all() {
            match encoder.count(row, null_is_empty, enough)? {
                Some(own) => tokens += own,
                None => return Ok(None),
            }
        }
        self.last_bytes = self.all().map(|encoder| encoder.last_bytes).sum();
        Ok(Some(tokens))
    }

    /// As [`BatchEncoder::push`], for all the texts.
    #[inline(always)]
    pub fn push(&mut self, row: usize, null_is_empty: bool) -> Result<bool> {
        if !self.more.is_empty() {
            return self.push_all(row, null_is_empty);
        }
        let is_whole = self.first.push(row, null_is_empty)?;
        self.last_bytes = self.first.last_bytes;
        // Windows have the end token in their template.
        if let Some(end) = self.layouts.end_id
            && self.layouts.texts[0].options.overlap.is_none()
            && (is_whole || null_is_empty)
        {
            let spans = self.layouts.texts[0].spans;
            self.first.out.rows.close_last_row(end, spans);
        }
        Ok(is_whole)
    }

    fn push_all(&mut self, row: usize, null_is_empty: bool) -> Result<bool> {
        let rows_before = self.first.out.rows.len();
        let outcome = self.all().try_fold(true, |is_whole, encoder| {
            Ok(encoder.push(row, null_is_empty)? && is_whole)
        });
        self.last_bytes = self.all().map(|encoder| encoder.last_bytes).sum();
        if self
            .all()
            .any(|encoder| encoder.out.rows.len() == rows_before)
        {
            for encoder in self.all() {
                encoder.take_back(rows_before);
            }
        }
        outcome
    }
}
