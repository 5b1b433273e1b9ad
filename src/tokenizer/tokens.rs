//! The tokens of a text, before truncation and special tokens.

use std::ops::Range;

use super::normalize::bert::Source;

/// In `Tokens::words`: the token is not the first piece of its word.
pub(crate) const CONTINUES_WORD: u32 = 1 << 31;
/// In `Tokens::words`: the token belongs to the template.
pub(crate) const NO_WORD: u32 = u32::MAX;

/// A token of the text in hand that may differ from its vocabulary entry, as an added token does.
#[derive(Clone, Copy, Debug)]
pub(crate) struct OwnMargins {
    pub index: usize,
    /// The white space at each of its ends.
    pub margins: [u32; 2],
}

/// Parallel columns. `offsets` and `words` stay empty unless spans were asked for.
#[derive(Clone, Debug, Default)]
pub(crate) struct Tokens {
    pub ids: Vec<u32>,
    pub offsets: Vec<Source>,
    pub words: Vec<u32>,
    pub next_word: u32,
    pub own_margins: Vec<OwnMargins>,
}

impl Tokens {
    pub fn len(&self) -> usize {
        self.ids.len()
    }

    pub fn truncate(&mut self, length: usize) {
        self.ids.truncate(length);
        self.offsets.truncate(length);
        self.words.truncate(length);
    }

    pub fn clear(&mut self) {
        self.truncate(0);
        self.restart_words();
    }

    /// Appends a token that is a whole word.
    #[inline(always)]
    pub fn push_word<const SPANS: bool>(&mut self, id: u32, source: Source) {
        self.ids.push(id);
        if SPANS {
            self.offsets.push(source);
            self.words.push(self.next_word);
            self.next_word += 1;
        }
    }

    /// Starts a text.
    pub fn restart_words(&mut self) {
        self.next_word = 0;
        self.own_margins.clear();
    }

    /// Numbers the tokens that have no word yet as the next word, or as more of the last.
    #[inline]
    pub fn end_word(&mut self, continues_last: bool) {
        let continues_last = continues_last && self.next_word > 0;
        let word = self.next_word - u32::from(continues_last);
        let first = self.words.len();
        self.words.resize(self.ids.len(), word | CONTINUES_WORD);
        if let Some(first) = self.words.get_mut(first).filter(|_| !continues_last) {
            *first = word;
        }
        self.next_word = word + 1;
    }

    /// Numbers the words of the tokens from `first` on, of which only [`CONTINUES_WORD`] is known.
    #[inline(always)]
    pub fn number_words_from(&mut self, first: usize) {
        let mut last = self.next_word.wrapping_sub(1);
        for word in &mut self.words[first..] {
            let continues = *word & CONTINUES_WORD;
            last = last.wrapping_add(u32::from(continues == 0));
            *word = last | continues;
        }
        self.next_word = last.wrapping_add(1);
    }

    pub fn push_added<const SPANS: bool>(&mut self, id: u32, matched: &str, source: Source) {
        if SPANS {
            self.own_margins.push(OwnMargins {
                index: self.len(),
                margins: white_margins(matched),
            });
        }
        self.push_word::<SPANS>(id, source);
    }

    pub fn extend_from(&mut self, other: &Self, range: Range<usize>) {
        self.ids.extend_from_slice(&other.ids[range.clone()]);
        if !other.offsets.is_empty() {
            self.offsets
                .extend_from_slice(&other.offsets[range.clone()]);
            self.words.extend_from_slice(&other.words[range]);
        }
    }
}

/// Appends `values[range]`. Up to `FEW` are copied as a block of that size, since a branch on their number would be
/// mispredicted.
#[inline(always)]
pub(super) fn append_few<const FEW: usize, T: Copy>(
    values: &[T],
    range: Range<usize>,
    out: &mut Vec<T>,
) {
    match values[range.start..].first_chunk::<FEW>() {
        Some(block) if range.len() <= FEW => {
            let length = out.len() + range.len();
            out.extend_from_slice(block);
            out.truncate(length);
        }
        _ => out.extend_from_slice(&values[range]),
    }
}

/// The white space at each end of a token, counting byte-level BPE's sign for a space.
pub(super) fn white_margins(token: &str) -> [u32; 2] {
    let is_white = |c: &char| *c == 'Ġ' || c.is_whitespace();
    [
        token.chars().take_while(is_white).count() as u32,
        token.chars().rev().take_while(is_white).count() as u32,
    ]
}
