//! Finds spans with bit masks, which stand in for a pattern.

use super::classes::Class;
use super::{Pattern, WordPattern};
use crate::tokenizer::joined::SEPARATOR;
use crate::tokenizer::pretokenize::simd::Cpu;
use crate::tokenizer::pretokenize::spans::{Spans, Window};

/// One bit for each byte of a block. All the bytes of a character have its class. A mask that a pattern has no use for
/// stays empty.
#[derive(Clone, Copy, Default)]
struct ClassMasks {
    letter: u64,
    /// With all that is cut out before the pattern sees the text.
    number: u64,
    white: u64,
    mark: u64,
    /// These are for ASCII alone.
    ascii_white: u64,
    space: u64,
    newline: u64,
    apostrophe: u64,
    slash: u64,
    lower: u64,
    upper: u64,
}

impl ClassMasks {
    #[inline(always)]
    fn other(&self) -> u64 {
        !(self.letter | self.number | self.white | self.mark)
    }
}

impl WordPattern {
    /// The classes of the 64 bytes of `text` from `base` on, which `block` holds as far as they exist.
    #[inline(always)]
    fn classify(
        &self,
        cpu: impl Cpu,
        block: &[u8; 64],
        text: &str,
        base: usize,
        present: u64,
    ) -> ClassMasks {
        let space = cpu.within(block, b' ', b' ');
        let ascii_white = space | cpu.within(block, b'\t', b'\r');
        let lower = cpu.within(block, b'a', b'z');
        let upper = cpu.within(block, b'A', b'Z');
        let mut masks = ClassMasks {
            letter: lower | upper,
            number: cpu.within(block, b'0', b'9'),
            white: ascii_white,
            ascii_white,
            space,
            apostrophe: cpu.within(block, b'\'', b'\''),
            ..ClassMasks::default()
        };
        if !matches!(self.pattern, Pattern::Gpt2(_)) {
            masks.newline = cpu.within(block, b'\n', b'\n') | cpu.within(block, b'\r', b'\r');
        }
        if matches!(self.pattern, Pattern::O200k { .. }) {
            masks.slash = cpu.within(block, b'/', b'/');
            masks.lower = lower;
            masks.upper = upper;
        }
        let high = cpu.within(block, 0x80, 0xFF) & present;
        if high != 0 {
            self.classify_beyond_ascii(&mut masks, high, cpu.within(block, 0xC0, 0xFF), text, base);
        }
        masks
    }

    #[inline(always)]
    fn classify_beyond_ascii(
        &self,
        masks: &mut ClassMasks,
        high: u64,
        leading: u64,
        text: &str,
        base: usize,
    ) {
        // A character that began in the last block counts as starting with this one.
        let mut starts = high & (leading | 1);
        let [mut letter, mut number, mut white, mut mark] = [0; 4];
        while starts != 0 {
            let at = starts.trailing_zeros() as usize;
            let bit = starts & starts.wrapping_neg();
            starts ^= bit;
            let start = if at == 0 {
                text.floor_char_boundary(base)
            } else {
                base + at
            };
            let c = text[start..].chars().next().unwrap_or_default();
            let class = self.class(c);
            if class == Class::Number || self.is_cut_out(c) {
                number |= bit;
                continue;
            }
            let bit_if = |is_so: bool| if is_so { bit } else { 0 };
            white |= bit_if(class == Class::White);
            mark |= bit_if(class == Class::Mark);
            letter |= bit_if(matches!(class, Class::Letter | Class::Upper | Class::Lower));
        }
        // A carry runs from a character's first byte through its others.
        let following = high & !leading & !1;
        let whole =
            |firsts: u64| firsts | following & !following.wrapping_add(firsts << 1 & following);
        masks.letter |= whole(letter);
        masks.number |= whole(number);
        masks.white |= whole(white);
        masks.mark |= whole(mark);
    }

    /// Where a word surely starts, such that neither side's words depend on the other side. `earlier` is the block
    /// before. `before_word` marks the bytes that something follows which could take a space.
    #[inline(always)]
    fn cuts(&self, now: &ClassMasks, earlier: &ClassMasks, before_word: u64) -> u64 {
        type Mask = fn(&ClassMasks) -> u64;
        let after = |mask: Mask| mask(now) << 1 | mask(earlier) >> 63;
        let after_letter = after(|masks| masks.letter);
        let after_number = after(|masks| masks.number);
        let after_other = after(ClassMasks::other);
        let around_numbers = match self.is_cut_out('0') {
            true => after_number ^ now.number,
            false => after_number & !now.number,
        };
        if let Pattern::Gpt2(_) = self.pattern {
            // An apostrophe and the letters after it may be a contraction.
            let may_be_contraction = after(|masks| masks.apostrophe) & now.letter;
            let ends_symbols = after_other & !now.other() & !may_be_contraction;
            let last_white = now.ascii_white & before_word;
            let after_lone_white = after(|masks| masks.ascii_white & !masks.space) & !now.white;
            return after_letter & !now.letter
                | around_numbers
                | ends_symbols
                | last_white
                | after_lone_white;
        }
        let ends_letters = match self.pattern {
            Pattern::O200k { .. } => {
                let may_be_contraction = now.apostrophe << 2 | earlier.apostrophe >> 62;
                let changes_case = after(|masks| masks.lower) & now.upper & !may_be_contraction;
                after_letter & !(now.letter | now.mark | now.apostrophe) | changes_case
            }
            _ => after_letter & !now.letter,
        };
        let ends_symbols = after_other & (now.number | now.white & !now.newline);
        let last_white = now.ascii_white & !now.newline & before_word;
        let starts_line = after(|masks| masks.newline) & !now.white & !now.slash;
        ends_letters | around_numbers | ends_symbols | last_white | starts_line
    }

    /// Finds the spans of the first `length` bytes of `text`, which `window` holds, and gives their number.
    #[inline(always)]
    pub fn find_spans(
        &self,
        cpu: impl Cpu,
        window: &Window,
        text: &str,
        length: usize,
        spans: &mut Spans,
    ) -> usize {
        let has_separators = spans.has_separators;
        let ends_text = |c: char| has_separators && c == char::from(SEPARATOR);
        let takes_space =
            |c: char| self.class(c) != Class::White && !self.is_cut_out(c) && !ends_text(c);
        let cuts_digits_out = self.is_cut_out('0');
        let mut earlier = ClassMasks::default();
        spans.cut(
            cpu,
            window,
            length,
            #[inline(always)]
            |block, base, present| {
                let now = self.classify(cpu, block, text, base, present);
                let mut words = !now.white & present;
                if has_separators {
                    words &= !cpu.within(block, SEPARATOR, SEPARATOR);
                }
                if cuts_digits_out {
                    words &= !now.number;
                }
                let mut before_word = words >> 1;
                if (now.ascii_white & present) >> 63 == 1
                    && text[base + 64..].starts_with(takes_space)
                {
                    before_word |= 1 << 63;
                }
                let cuts = self.cuts(&now, &earlier, before_word);
                earlier = now;
                cuts
            },
        )
    }
}
