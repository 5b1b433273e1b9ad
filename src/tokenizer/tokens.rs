//! The tokens of a text, before truncation and special tokens.

use super::normalize::bert::Source;

/// In `Tokens::words`: the token is not the first piece of its word.
pub(crate) const CONTINUES_WORD: u32 = 1 << 31;
/// In `Tokens::words`: the token belongs to the template.
pub(crate) const NO_WORD: u32 = u32::MAX;

/// Parallel columns. `offsets` and `words` stay empty unless spans were asked for.
#[derive(Clone, Debug, Default)]
pub(crate) struct Tokens {
    pub ids: Vec<u32>,
    pub offsets: Vec<Source>,
    pub words: Vec<u32>,
    pub next_word: u32,
    /// For each token of the text in hand that may differ from its vocabulary entry, as an added token does,
    /// its index and the white space at each of its ends.
    pub own_margins: Vec<(usize, [u32; 2])>,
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

    pub fn push_added<const SPANS: bool>(&mut self, id: u32, matched: &str, source: Source) {
        if SPANS {
            self.own_margins.push((self.len(), white_margins(matched)));
        }
        self.push_word::<SPANS>(id, source);
    }

    pub fn extend_from(&mut self, other: &Self, range: std::ops::Range<usize>) {
        self.ids.extend_from_slice(&other.ids[range.clone()]);
        if !other.offsets.is_empty() {
            self.offsets
                .extend_from_slice(&other.offsets[range.clone()]);
            self.words.extend_from_slice(&other.words[range]);
        }
    }
}

/// Turns byte offsets into code point offsets. It is quick when they mostly ascend, as tokens' do.
pub(crate) fn bytes_to_code_points(text: &str, offsets: &mut [Source]) {
    let bytes = text.as_bytes();
    let trailing_bytes = |bytes: &[u8]| bytes.iter().filter(|&&byte| byte & 0xC0 == 0x80).count();
    // `trailing` counts the bytes before `at` that start no character; `at..ascii_end` has none.
    let mut at = 0;
    let mut ascii_end = 0;
    let mut trailing = 0;
    let mut convert = |offset: u32| {
        let target = offset as usize;
        if !(at..=ascii_end).contains(&target) {
            if target < at {
                trailing -= trailing_bytes(&bytes[target..at]);
            } else {
                trailing += trailing_bytes(&bytes[ascii_end..target]);
            }
            at = target;
            ascii_end = at
                + 16 * bytes[at..]
                    .chunks_exact(16)
                    .take(64)
                    .take_while(|chunk| chunk.is_ascii())
                    .count();
        }
        (target - trailing) as u32
    };
    // Each byte of a long unknown run may be a token that has the offsets of the whole run.
    let mut last_in_bytes = [0; 2];
    let mut last = [0; 2];
    for offset in offsets {
        if *offset != last_in_bytes {
            last_in_bytes = *offset;
            last = [convert(offset[0]), convert(offset[1])];
        }
        *offset = last;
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
