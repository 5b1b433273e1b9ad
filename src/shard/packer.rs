//! Packing: rows that several documents share.

use std::ops::Range;
use std::sync::Arc;

use super::batch::EncodedBatch;
use super::best_fit;
use super::pages::RowRange;
use crate::tokenizer::rows::{Segment, TokenRows};

#[derive(Clone, Copy)]
pub(crate) struct Packing {
    /// The length of a full row.
    pub length: usize,
    /// No document that fits a row is cut. Otherwise rows are filled in order, and only the last may be short.
    pub keeps_documents: bool,
    /// A longer document has been cut into windows already, each of which is placed like a document.
    pub takes_windows: bool,
}

/// Consecutive tokens of a batch.
pub(crate) struct TokenSpan {
    pub batch: Arc<EncodedBatch>,
    pub tokens: Range<usize>,
}

/// Consecutive tokens of one document.
#[derive(Clone)]
struct Excerpt<'a> {
    documents: &'a TokenRows,
    document: usize,
    tokens: Range<usize>,
}

impl TokenSpan {
    fn excerpts(&self) -> impl Iterator<Item = Excerpt<'_>> {
        let documents = &self.batch.first_text.rows;
        let first = documents
            .rows
            .partition_point(|row| row.tokens_end <= self.tokens.start);
        (first..documents.len()).map_while(move |document| {
            let whole = documents.tokens_of(document);
            (whole.start < self.tokens.end).then(|| Excerpt {
                documents,
                document,
                tokens: whole.start.max(self.tokens.start)..whole.end.min(self.tokens.end),
            })
        })
    }
}

fn whole_rows<'a>(rows: &RowRange<'a>) -> impl Iterator<Item = Excerpt<'a>> + use<'a> {
    let documents = rows.rows;
    rows.range.clone().map(move |document| Excerpt {
        documents,
        document,
        tokens: documents.tokens_of(document),
    })
}

impl Excerpt<'_> {
    /// Takes off the first tokens, up to `most`.
    fn split_off(&mut self, most: usize) -> Self {
        let start = self.tokens.start;
        self.tokens.start += most.min(self.tokens.len());
        Self {
            tokens: start..self.tokens.start,
            ..*self
        }
    }

    fn append_to(&self, packed: &mut TokenRows) {
        packed
            .tokens
            .extend_from(&self.documents.tokens, self.tokens.clone());
        let mut start = self.documents.tokens_of(self.document).start;
        for segment in self.documents.segments_of(self.document) {
            let end = start + segment.length as usize;
            let shared = start.max(self.tokens.start)..end.min(self.tokens.end);
            if !shared.is_empty() {
                packed.segments.push(Segment {
                    length: shared.len() as u32,
                    starts_document: shared.start == self.tokens.start,
                    ..*segment
                });
            }
            start = end;
        }
    }
}

impl Packing {
    /// A row group has either `spans` or `windows`.
    pub fn pack(self, spans: &[TokenSpan], windows: &[RowRange]) -> TokenRows {
        let mut packed = TokenRows::default();
        let lengths = spans.iter().map(|span| span.tokens.len());
        let lengths = lengths.chain(windows.iter().map(|rows| rows.ids().len()));
        packed.tokens.ids.reserve(lengths.sum());
        let excerpts = spans.iter().flat_map(TokenSpan::excerpts);
        let excerpts = excerpts.chain(windows.iter().flat_map(whole_rows));
        if self.keeps_documents {
            self.fit(excerpts, &mut packed);
        } else {
            self.fill_in_order(excerpts, &mut packed);
        }
        packed
    }

    fn fill_in_order<'a>(
        self,
        excerpts: impl Iterator<Item = Excerpt<'a>>,
        packed: &mut TokenRows,
    ) {
        let mut room = self.length;
        for mut excerpt in excerpts {
            while !excerpt.tokens.is_empty() {
                let fitting = excerpt.split_off(room);
                fitting.append_to(packed);
                room -= fitting.tokens.len();
                if room == 0 {
                    packed.end_row(0, 0, false);
                    room = self.length;
                }
            }
        }
        if room < self.length {
            packed.end_row(0, 0, false);
        }
    }

    /// A long document fills rows of its own, and its rest is placed like a short one.
    fn fit<'a>(self, excerpts: impl Iterator<Item = Excerpt<'a>>, packed: &mut TokenRows) {
        let mut short = Vec::new();
        for mut excerpt in excerpts {
            while excerpt.tokens.len() >= self.length {
                excerpt.split_off(self.length).append_to(packed);
                packed.end_row(0, 0, false);
            }
            if !excerpt.tokens.is_empty() {
                short.push(excerpt);
            }
        }
        for row in best_fit::rows(
            short.iter().map(|excerpt| excerpt.tokens.len()),
            self.length,
        ) {
            for index in row {
                short[index].append_to(packed);
            }
            packed.end_row(0, 0, false);
        }
    }
}

/// The tokens of each document, or excerpt of one, in a packed row.
pub(crate) fn document_lengths(packed: &TokenRows, row: usize) -> impl Iterator<Item = u32> {
    let documents = packed
        .segments_of(row)
        .chunk_by(|_, next| !next.starts_document);
    documents.map(|segments| segments.iter().map(|segment| segment.length).sum())
}
