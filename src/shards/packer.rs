//! Packing: rows of one length, filled from consecutive documents.

use std::ops::Range;
use std::sync::Arc;

use super::chunk::Chunk;
use crate::tokenizer::rows::{Segment, TokenRows};

/// Consecutive tokens of a chunk.
pub(crate) struct TokenSpan {
    pub chunk: Arc<Chunk>,
    pub tokens: Range<usize>,
}

/// Lays the tokens out in rows of `length`, of which only the last may be shorter.
pub(crate) fn pack(spans: &[TokenSpan], length: usize) -> TokenRows {
    let mut packed = TokenRows::default();
    packed
        .tokens
        .ids
        .reserve(spans.iter().map(|span| span.tokens.len()).sum());
    for TokenSpan { chunk, tokens } in spans {
        let documents = &chunk.encoded.rows;
        let first = documents
            .rows
            .partition_point(|row| row.tokens_end <= tokens.start);
        for document in first..documents.len() {
            let document_start = documents.tokens_of(document).start;
            if document_start >= tokens.end {
                break;
            }
            let mut segment_start = document_start;
            for segment in documents.segments_of(document) {
                let segment_end = segment_start + segment.length as usize;
                let start = segment_start.max(tokens.start);
                let end = segment_end.min(tokens.end);
                if start < end {
                    let segment = Segment {
                        starts_document: start == document_start,
                        ..*segment
                    };
                    append(
                        &mut packed,
                        &documents.tokens.ids[start..end],
                        segment,
                        length,
                    );
                }
                segment_start = segment_end;
            }
        }
    }
    if !packed.tokens.len().is_multiple_of(length) {
        packed.end_row(0, 0, false);
    }
    packed
}

/// Appends ids that are all of one segment, over as many rows as they need.
fn append(packed: &mut TokenRows, mut ids: &[u32], mut segment: Segment, length: usize) {
    while !ids.is_empty() {
        let room = length - packed.tokens.len() % length;
        let (fitting, rest) = ids.split_at(room.min(ids.len()));
        segment.length = fitting.len() as u32;
        packed.tokens.ids.extend_from_slice(fitting);
        packed.segments.push(segment);
        if fitting.len() == room {
            packed.end_row(0, 0, false);
        }
        segment.starts_document = false;
        ids = rest;
    }
}
