//! The casing of a vocabulary that no file describes, by the entries that normalizing would put out of reach.

use super::draft::TokenizerDraft;
use crate::tokenizer::normalize::bert::Normalizer;

/// An uncased vocabulary may have had a few names added by hand.
const MOST_STRAYS_PERCENT: usize = 2;

/// What a vocabulary's entries show to have survived its normalizer.
#[derive(Clone, Copy)]
pub(crate) struct Casing {
    pub has_capitals: bool,
    /// False also if the caller or a file has said what becomes of accents.
    pub has_accents: bool,
    /// What the caller or a file has said of them.
    pub strip_accents: Option<bool>,
}

/// As `[CLS]` and `<S>` are, which no text spells.
fn is_bracketed(token: &str) -> bool {
    token.starts_with(['[', '<']) && token.ends_with([']', '>'])
}

fn is_common(count: usize, among: usize) -> bool {
    count * 100 > among * MOST_STRAYS_PERCENT
}

impl Casing {
    /// `None` for a vocabulary of lower-cased text without accents.
    pub(super) fn of(draft: &TokenizerDraft, strip_accents: Option<bool>) -> Option<Self> {
        let entries = draft.vocabulary.entries();
        let pieces =
            entries.filter(|(id, token)| !draft.added.contains_key(id) && !is_bracketed(token));
        let pieces = Vec::from_iter(pieces.map(|(_, token)| token));
        let count = |test: &dyn Fn(&str) -> bool| pieces.iter().filter(|piece| test(piece)).count();

        let is_capital = |c: char| c.to_lowercase().ne([c]);
        let with_capitals = count(&|piece| piece.contains(is_capital));
        let with_case = count(&|piece| piece.contains(|c: char| is_capital(c) || c.is_lowercase()));
        let stripper = Normalizer {
            strip_accents: true,
            ..Normalizer::IDENTITY
        };
        let with_accents = count(&|piece| !piece.is_ascii() && stripper.normalize(piece) != piece);

        let casing = Self {
            has_capitals: is_common(with_capitals, with_case),
            has_accents: strip_accents.is_none() && is_common(with_accents, pieces.len()),
            strip_accents,
        };
        (casing.has_capitals || casing.has_accents).then_some(casing)
    }

    /// For people to read.
    pub fn describe(self) -> &'static str {
        if self.has_capitals {
            "case is kept, since the vocabulary has capitals"
        } else {
            "accents are kept, since the vocabulary has them"
        }
    }
}
