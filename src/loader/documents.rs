//! Keeps apart the documents that share a packed row.

use std::ops::Range;

use super::dataset::TrainingData;
use super::positions;
use super::source::DataSource;
use crate::error::{Error, Result};
use crate::shard::format::DOCUMENT_LENGTHS;
use crate::{Extra, Tokenizer};

/// How the documents of a source's rows are found.
#[derive(Clone, Copy)]
pub(super) enum Boundaries {
    /// The rows are not packed.
    Rows,
    Lengths,
    /// The stored positions start again.
    Positions,
    /// One document's last token is followed by the next one's first.
    Tokens {
        separator: i32,
        start: i32,
    },
    /// The job has ended each document with this token.
    End(i32),
}

impl Boundaries {
    fn of(source: &DataSource, tokenizer: Option<&Tokenizer>) -> Result<Self> {
        let settings = source.settings();
        if settings.is_some_and(|run| !run.pack) {
            return Ok(Self::Rows);
        }
        if source.has_column(DOCUMENT_LENGTHS) {
            return Ok(Self::Lengths);
        }
        if source.has_column(Extra::PositionIds.name()) {
            return Ok(Self::Positions);
        }
        let end_token = source
            .any_run()
            .and_then(|run| run.manifest.settings.rows.end_token.as_deref());
        if let Some(end) = end_token.and_then(|token| tokenizer?.token_to_id(token)) {
            return Ok(Self::End(end as i32));
        }
        match tokenizer.and_then(|tokenizer| tokenizer.separator_id().zip(tokenizer.start_id())) {
            Some((separator, start)) if settings.is_none_or(|run| run.add_special_tokens) => {
                Ok(Self::Tokens {
                    separator: separator as i32,
                    start: start as i32,
                })
            }
            _ => Err(Error::usage(
                "nothing in these rows shows where a document starts; write them with position_ids",
            )),
        }
    }

    /// The column that tells, if one does.
    pub fn column(self) -> Option<&'static str> {
        match self {
            Self::Lengths => Some(DOCUMENT_LENGTHS),
            Self::Positions => Some(Extra::PositionIds.name()),
            Self::Rows | Self::Tokens { .. } | Self::End(_) => None,
        }
    }

    /// Appends where documents start among a block's tokens, for the row that holds `tokens`. `values` are the
    /// row's own in [`column`](Self::column), or else its ids.
    pub fn find(self, tokens: Range<usize>, values: &[i32], starts: &mut Vec<usize>) -> Result<()> {
        let misfit =
            || Error::data("the lengths or positions of the documents do not fit their row");
        match self {
            Self::Rows => {}
            Self::Lengths => {
                let mut start = tokens.start;
                for &length in values {
                    starts.push(start);
                    start += usize::try_from(length).map_err(|_| misfit())?;
                }
                if start != tokens.end {
                    return Err(misfit());
                }
            }
            Self::Positions if values.len() != tokens.len() => return Err(misfit()),
            Self::Positions => find_pairs(tokens, values, starts, |pair| pair[1] <= pair[0]),
            Self::Tokens { separator, start } => {
                find_pairs(tokens, values, starts, |pair| pair == [separator, start])
            }
            Self::End(end) => find_pairs(tokens, values, starts, |pair| pair[0] == end),
        }
        Ok(())
    }
}

/// Appends each token that starts a document, by its value and the one before it.
fn find_pairs(
    tokens: Range<usize>,
    values: &[i32],
    starts: &mut Vec<usize>,
    is_boundary: impl Fn(&[i32]) -> bool,
) {
    let pairs = tokens.skip(1).zip(values.windows(2));
    starts.extend(
        pairs
            .filter(|(_, pair)| is_boundary(pair))
            .map(|(at, _)| at),
    );
}

pub(super) struct Separation {
    /// One for each source.
    pub boundaries: Vec<Boundaries>,
}

impl Separation {
    pub fn new(dataset: &TrainingData, tokenizer: Option<&Tokenizer>) -> Result<Self> {
        dataset.columns.require_one_text("⟦separate_documents⟧")?;
        Ok(Self {
            boundaries: dataset
                .sources
                .iter()
                .map(|source| Boundaries::of(source, tokenizer))
                .collect::<Result<_>>()?,
        })
    }
}

/// Where the documents of a batch lie. [`LoaderOptions::separate_documents`](super::LoaderOptions::separate_documents)
/// asks for it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Documents {
    /// In the batch's `[rows, length]` buffers, in order. They hold every token, and no padding.
    pub(super) ranges: Vec<Range<usize>>,
    pub(super) rows: usize,
    pub(super) length: usize,
}

impl Documents {
    /// For flash attention: where each document starts, and where the last ends, once the batch's rows are laid
    /// end to end without their padding.
    pub fn cu_seqlens(&self) -> Vec<i32> {
        let mut ends = vec![0];
        let mut end = 0;
        for document in &self.ranges {
            end += document.len() as i32;
            ends.push(end);
        }
        ends
    }

    /// The tokens of the longest document.
    pub fn max_length(&self) -> usize {
        self.ranges.iter().map(Range::len).max().unwrap_or(0)
    }

    /// A `[rows, length, length]` mask to add to attention scores. It is 0 where two tokens are of one document
    /// and at most `reach` apart, and `f32::MIN` elsewhere. Padding attends to itself, so no softmax is empty.
    pub fn mask(&self, reach: Option<usize>) -> Vec<f32> {
        let length = self.length;
        let reach = reach.map_or(length, |reach| reach.min(length));
        let mut mask = vec![f32::MIN; self.rows * length * length];
        for token in 0..self.rows * length {
            mask[token * length + token % length] = 0.0;
        }
        for document in &self.ranges {
            let row_start = document.start - document.start % length;
            for token in document.clone() {
                let first = document.start.max(token.saturating_sub(reach));
                let end = document.end.min(token + reach + 1);
                mask[token * length..][first - row_start..end - row_start].fill(0.0);
            }
        }
        mask
    }

    pub(super) fn position_ids(&self, first: i32) -> Vec<i32> {
        let mut positions = vec![positions::of_padding(first); self.rows * self.length];
        for document in &self.ranges {
            for (place, position) in positions[document.clone()].iter_mut().zip(first..) {
                *place = position;
            }
        }
        positions
    }
}
