//! The section `model` of a `tokenizer.json`, from the pieces of a SentencePiece model.

use std::collections::{HashMap, HashSet};
use std::fmt::Write;

use serde_json::json;

use super::proto::Piece;
use crate::tokenizer::files::sections::canonical;

/// A decimal that `serde_json` reads as this very score. It can be off in the last bit of a long one, and that would decide
/// between two paths whose scores are equal.
fn exact_decimal(score: f32) -> String {
    let score = f64::from(score);
    let shortest = format!("{score:?}");
    let longer = (15..=18).flat_map(|digits| {
        [score, score.next_up(), score.next_down()].map(|near| format!("{near:.digits$e}"))
    });
    let mut candidates = std::iter::once(shortest.clone()).chain(longer);
    let exact = candidates
        .find(|decimal| serde_json::from_str(decimal).is_ok_and(|read: f64| read == score));
    exact.unwrap_or(shortest)
}

pub(super) fn unigram(pieces: &[Piece], unknown: &str, byte_fallback: bool) -> String {
    let unknown = json!(pieces.iter().position(|piece| piece.text == unknown));
    let mut section = format!(
        r#"{{"type":"Unigram","unk_id":{unknown},"byte_fallback":{byte_fallback},"vocab":["#
    );
    for (id, piece) in pieces.iter().enumerate() {
        let comma = if id > 0 { "," } else { "" };
        let _ = write!(
            section,
            "{comma}[{},{}]",
            json!(piece.text),
            exact_decimal(piece.score)
        );
    }
    section + "]}"
}

/// `mergeable` has the pieces that take part in merges, the first to be made first. Any two that spell another make it.
pub(super) fn bpe(
    pieces: &[Piece],
    mergeable: &[&Piece],
    unknown: &str,
    byte_fallback: bool,
    ignores_merges: bool,
) -> String {
    let vocab: HashMap<&str, usize> = pieces
        .iter()
        .map(|piece| piece.text.as_str())
        .zip(0..)
        .collect();
    let parts = HashSet::<&str>::from_iter(mergeable.iter().map(|piece| piece.text.as_str()));
    let halves = mergeable.iter().flat_map(|piece| {
        piece
            .text
            .char_indices()
            .skip(1)
            .map(|(at, _)| piece.text.split_at(at))
    });
    let merges = Vec::from_iter(
        halves.filter(|(left, right)| parts.contains(left) && parts.contains(right)),
    );
    canonical(json!({
        "type": "BPE", "vocab": vocab, "merges": merges, "unk_token": unknown, "fuse_unk": true,
        "byte_fallback": byte_fallback, "ignore_merges": ignores_merges,
    }))
}
