//! BERT's normalization of whole texts, with each character's result remembered.

use std::ops::Range;

use super::bert::Normalizer;

#[derive(Clone, Default)]
enum Known {
    #[default]
    Unseen,
    /// Where its result lies among the results.
    Regular(Range<u32>),
    /// Its result depends on its neighbours, or would change if it were normalized again.
    Irregular,
}

/// It serves one normalizer.
#[derive(Default)]
pub(in crate::tokenizer) struct QuickBert {
    /// By code point, up to the highest that has been met.
    known: Vec<Known>,
    results: String,
}

/// The length of the printable ASCII at the start of `bytes`.
#[inline]
pub(super) fn printable_prefix(bytes: &[u8]) -> usize {
    prefix_of(bytes, |byte| (b' '..=b'~').contains(byte))
}

/// The same, with tabs and line feeds.
#[inline]
pub(super) fn plain_text_prefix(bytes: &[u8]) -> usize {
    prefix_of(bytes, |byte| {
        (b' '..=b'~').contains(byte) | (b'\t'..=b'\n').contains(byte)
    })
}

#[inline]
pub(super) fn ascii_prefix(bytes: &[u8]) -> usize {
    prefix_of(bytes, u8::is_ascii)
}

#[inline(always)]
fn prefix_of(bytes: &[u8], is_printable: impl Fn(&u8) -> bool + Copy) -> usize {
    // Without an early exit, so that the compiler vectorizes it.
    let is_whole = |block: &&[u8; 16]| {
        block
            .iter()
            .fold(true, |all, byte| all & is_printable(byte))
    };
    if !bytes.first().is_some_and(is_printable) {
        return 0;
    }
    let whole = 16 * bytes.as_chunks().0.iter().take_while(is_whole).count();
    if bytes.len() < whole + 16 && bytes.last_chunk().is_some_and(|last| is_whole(&last)) {
        return bytes.len();
    }
    whole
        + bytes[whole..]
            .iter()
            .take_while(|byte| is_printable(byte))
            .count()
}

impl QuickBert {
    /// Replaces `out` with the normalized text. Says whether normalizing any part of that again would leave
    /// its words as they are.
    pub fn normalize(&mut self, normalizer: Normalizer, text: &str, out: &mut String) -> bool {
        out.clear();
        let mut rest = text;
        loop {
            let start = out.len();
            let (printable, after) = rest.split_at(printable_prefix(rest.as_bytes()));
            out.push_str(printable);
            if normalizer.lowercase {
                out[start..].make_ascii_lowercase();
            }
            let Some(c) = after.chars().next() else {
                return true;
            };
            let Some(result) = self.result(normalizer, c) else {
                out.clear();
                normalizer.for_each(text, |c, _| out.push(c));
                return false;
            };
            out.push_str(result);
            rest = &after[c.len_utf8()..];
        }
    }

    #[inline]
    fn result(&mut self, normalizer: Normalizer, c: char) -> Option<&str> {
        if matches!(self.known.get(c as usize), None | Some(Known::Unseen)) {
            self.learn(normalizer, c);
        }
        match &self.known[c as usize] {
            Known::Regular(range) => Some(&self.results[range.start as usize..range.end as usize]),
            _ => None,
        }
    }

    #[cold]
    fn learn(&mut self, normalizer: Normalizer, c: char) {
        if self.known.len() <= c as usize {
            self.known.resize(c as usize + 1, Known::Unseen);
        }
        let result = normalizer.normalize(c.encode_utf8(&mut [0; 4]));
        let is_stable = normalizer.normalize(&result).trim() == result.trim();
        let start = self.results.len() as u32;
        self.results.push_str(&result);
        self.known[c as usize] = match is_stable && !normalizer.may_reorder(c) {
            true => Known::Regular(start..self.results.len() as u32),
            false => Known::Irregular,
        };
    }
}
