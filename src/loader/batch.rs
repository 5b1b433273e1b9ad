//! A training batch, and how it is put together from rows of blocks.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow_schema::{Field, Schema};
use arrow_select::interleave::interleave;

use super::Shared;
use super::block::Block;
use super::random::Random;
use super::values::Tail;
use crate::error::{Error, Result};
use crate::kernels::columns::LABELS;
use crate::{Extra, Padding, Side};

/// Rows of one length. Each token column is one contiguous `[rows, length]` buffer.
#[derive(Clone, Debug, PartialEq)]
pub struct Batch {
    length: usize,
    /// The three model inputs come first.
    tokens: Vec<(&'static str, Vec<i32>)>,
    others: RecordBatch,
}

impl Batch {
    /// The number of rows.
    pub fn num_rows(&self) -> usize {
        self.others.num_rows()
    }

    /// The tokens in each row, padding included.
    pub fn length(&self) -> usize {
        self.length
    }

    /// The token ids, row after row.
    pub fn input_ids(&self) -> &[i32] {
        &self.tokens[0].1
    }

    /// 1 at tokens and 0 at padding.
    pub fn attention_mask(&self) -> &[i32] {
        &self.tokens[1].1
    }

    /// The segment of each token.
    pub fn token_type_ids(&self) -> &[i32] {
        &self.tokens[2].1
    }

    /// The stored word labels, or those of masking. -100 is no label.
    pub fn labels(&self) -> Option<&[i32]> {
        self.token_column(LABELS)
    }

    /// Any column that has a value at each token. `word_ids` and `sequence_ids` have -1 for null, and
    /// `offset_mapping` is `[rows, length, 2]`.
    pub fn token_column(&self, name: &str) -> Option<&[i32]> {
        self.tokens
            .iter()
            .find(|(known, _)| *known == name)
            .map(|(_, values)| values.as_slice())
    }

    /// The kept columns, and the others that have one value a row.
    pub fn other_columns(&self) -> &RecordBatch {
        &self.others
    }

    /// Gives up the token columns, by name, and the others, without a copy.
    pub fn into_parts(self) -> (impl Iterator<Item = (String, Vec<i32>)>, RecordBatch) {
        (
            self.tokens
                .into_iter()
                .map(|(name, values)| (name.to_owned(), values)),
            self.others,
        )
    }
}

impl Shared {
    /// Each of `rows` is a block and a row in it.
    pub(super) fn assemble(
        &self,
        blocks: &[Arc<Block>],
        rows: &[(usize, usize)],
        mut random: Random,
    ) -> Result<Batch> {
        let trims = self.options.padding != Padding::None;
        let span = |&(block, row): &(usize, usize)| {
            if trims {
                blocks[block].attended(row)
            } else {
                blocks[block].stored(row)
            }
        };
        let spans: Vec<_> = rows.iter().map(span).collect();
        let length = spans
            .iter()
            .map(|span| span.len())
            .fold(self.least_length, usize::max)
            .next_multiple_of(self.options.pad_to_multiple_of);
        if length.saturating_mul(rows.len()) > i32::MAX as usize {
            return Err(Error::usage(format!(
                "a batch of {} rows of {length} tokens is too large; lower batch_size",
                rows.len()
            )));
        }
        let was_padded_left = rows
            .iter()
            .zip(&spans)
            .any(|(&(block, row), span)| span.start > blocks[block].stored(row).start);
        let pads_left = was_padded_left || self.padding_side == Side::Left;
        let pad_id = match self.pad_id {
            None if spans.iter().any(|span| span.len() < length) => {
                return Err(Error::usage(
                    "these rows need padding; pass pad_id, or a tokenizer that has a padding token",
                ));
            }
            id => id.unwrap_or(0) as i32,
        };
        let mut tokens = Vec::new();
        for (at, column) in self.dataset.token_columns.iter().enumerate() {
            let filler = if at == 0 { pad_id } else { column.filler };
            let width = column.width;
            let tail = |(&(block, _), span): (&(usize, usize), &Range<usize>)| {
                blocks[block].tokens[at].starting_at(span.start * width)
            };
            let tails = Vec::from_iter(rows.iter().zip(&spans).map(tail));
            Tail::touch_all(&tails);
            let mut values = vec![filler; rows.len() * length * width];
            for (row, (tail, span)) in tails.iter().zip(&spans).enumerate() {
                let first = row * length + if pads_left { length - span.len() } else { 0 };
                tail.write(filler, &mut values[first * width..][..span.len() * width]);
            }
            tokens.push((column.name, values));
        }
        if let (Some(masking), [(_, ids), (_, attention), rest @ ..]) =
            (&self.masking, &mut tokens[..])
        {
            let word_ids = rest.iter().find(|(name, _)| *name == Extra::WordIds.name());
            let mut labels = Vec::with_capacity(ids.len());
            for row in (0..rows.len()).map(|row| row * length..(row + 1) * length) {
                masking.apply(
                    &mut ids[row.clone()],
                    &attention[row.clone()],
                    word_ids.map(|(_, words)| &words[row]),
                    &mut random,
                    &mut labels,
                )?;
            }
            tokens.push((LABELS, labels));
        }
        Ok(Batch {
            length,
            tokens,
            others: self.other_columns(blocks, rows)?,
        })
    }

    fn other_columns(&self, blocks: &[Arc<Block>], rows: &[(usize, usize)]) -> Result<RecordBatch> {
        let names = Vec::from_iter(
            self.dataset
                .other_columns
                .iter()
                .map(|column| column.name.as_str()),
        );
        let gather = |at: usize| {
            let gathered = interleave(
                &Vec::from_iter(blocks.iter().map(|block| block.others[at].as_ref())),
                rows,
            );
            gathered.map_err(|error| {
                Error::data(format!(
                    "the column {:?} differs from file to file: {error}",
                    names[at]
                ))
            })
        };
        let columns: Vec<ArrayRef> = (0..names.len()).map(gather).collect::<Result<_>>()?;
        let fields = Vec::from_iter(
            names
                .iter()
                .zip(&columns)
                .map(|(name, column)| Field::new(*name, column.data_type().clone(), true)),
        );
        Ok(RecordBatch::try_new_with_options(
            Arc::new(Schema::new(fields)),
            columns,
            &RecordBatchOptions::new().with_row_count(Some(rows.len())),
        )?)
    }
}
