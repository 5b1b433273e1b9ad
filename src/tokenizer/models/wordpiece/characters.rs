//! Everything that normalization and word splitting do to a code point, as one table entry.

use super::Model;
use crate::tokenizer::normalize::bert::is_punctuation;

const KIND_SHIFT: u32 = 29;

/// A kind in the top three bits, and a value below.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Class(u32);

impl Class {
    /// Not worked out yet.
    const UNSEEN: u32 = 0;
    /// Part of a word. The value is its trie code.
    pub const LETTER: u32 = 1;
    /// Punctuation or an ideograph. The value is its id.
    pub const WORD: u32 = 2;
    pub const SPACE: u32 = 3;
    pub const DELETED: u32 = 4;
    /// Several letters, as a Hangul syllable is without accents. The value finds them.
    pub const LETTERS: u32 = 5;
    /// Its effect depends on its neighbours, or fits no other kind.
    pub const IRREGULAR: u32 = 6;

    fn new(kind: u32, value: u32) -> Self {
        Self(kind << KIND_SHIFT | value)
    }

    #[inline(always)]
    pub fn kind(self) -> u32 {
        self.0 >> KIND_SHIFT
    }

    #[inline(always)]
    pub fn value(self) -> u32 {
        self.0 & ((1 << KIND_SHIFT) - 1)
    }
}

/// Filled as characters are met, so start-up costs nothing and unused scripts take no memory.
pub(super) struct Characters {
    basic: Box<[u32; 0x10000]>,
    /// The other planes, allocated up to the highest code point met.
    supplementary: Vec<u32>,
    letters: Vec<u32>,
}

/// The classes that have been worked out, for a loop that keeps the table's address in a register.
#[derive(Clone, Copy)]
pub(super) struct Known<'a>(&'a [u32; 0x10000]);

impl Known<'_> {
    #[inline(always)]
    pub fn code_of_letter(self, c: char) -> Option<u32> {
        let class = Class(*self.0.get(c as usize)?);
        (class.kind() == Class::LETTER).then_some(class.value())
    }
}

impl Characters {
    pub fn new() -> Self {
        Self {
            basic: bytemuck::zeroed_box(),
            supplementary: Vec::new(),
            letters: Vec::new(),
        }
    }

    #[inline(always)]
    pub fn class(&mut self, c: char, model: &Model) -> Class {
        match self.basic.get(c as usize) {
            Some(&known) if known != Class::UNSEEN => Class(known),
            _ => self.rare_class(c, model),
        }
    }

    #[inline(always)]
    pub fn known(&self) -> Known<'_> {
        Known(&self.basic)
    }

    /// The codes of a [`Class::LETTERS`].
    #[inline(always)]
    pub fn letters(&self, class: Class) -> &[u32] {
        &self.letters[class.value() as usize >> 3..][..class.value() as usize & 7]
    }

    #[cold]
    fn rare_class(&mut self, c: char, model: &Model) -> Class {
        let Some(index) = (c as usize).checked_sub(self.basic.len()) else {
            let class = self.work_out(c, model);
            self.basic[c as usize] = class.0;
            return class;
        };
        if self.supplementary.len() <= index {
            self.supplementary.resize(index + 1, Class::UNSEEN);
        }
        if self.supplementary[index] == Class::UNSEEN {
            self.supplementary[index] = self.work_out(c, model).0;
        }
        Class(self.supplementary[index])
    }

    fn work_out(&mut self, c: char, model: &Model) -> Class {
        let normalizer = model.settings.normalizer;
        let reorders = normalizer.may_reorder(c);
        let mut normalized = ['\0'; 7];
        let mut length = 0;
        normalizer.for_each(c.encode_utf8(&mut [0; 4]), |c, _| {
            if let Some(place) = normalized.get_mut(length) {
                *place = c;
            }
            length += 1;
        });
        let is_letter = |c: &char| !c.is_whitespace() && !is_punctuation(*c);
        let word = |c: char| Class::new(Class::WORD, model.id_of_character(c));
        match normalized.get(..length).filter(|_| !reorders) {
            Some([]) => Class::new(Class::DELETED, 0),
            Some([c]) if c.is_whitespace() => Class::new(Class::SPACE, 0),
            Some([c]) if is_letter(c) => Class::new(Class::LETTER, model.trie.code(*c)),
            Some([c] | [' ', c, ' ']) => word(*c),
            Some(letters) if letters.iter().all(is_letter) => {
                let class = Class::new(
                    Class::LETTERS,
                    (self.letters.len() << 3 | letters.len()) as u32,
                );
                self.letters
                    .extend(letters.iter().map(|&c| model.trie.code(c)));
                class
            }
            _ => Class::new(Class::IRREGULAR, 0),
        }
    }
}
