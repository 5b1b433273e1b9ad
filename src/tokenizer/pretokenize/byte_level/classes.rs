//! The classes of characters that each pattern tells apart.

use std::sync::LazyLock;

use super::Pattern;
use crate::tokenizer::needle::sets;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Class {
    Other,
    /// For o200k, a letter without a case.
    Letter,
    Number,
    White,
    /// These three are for o200k alone.
    Upper,
    Lower,
    Mark,
    /// For DeepSeek, whatever is no punctuation and no symbol either.
    Control,
}

/// A later entry wins over an earlier one.
fn table(own: &[(&str, Class)]) -> Box<[Class]> {
    let usual = [
        (r"\p{L}", Class::Letter),
        (r"\p{N}", Class::Number),
        (r"\s", Class::White),
    ];
    let mut classes = vec![Class::Other; char::MAX as usize + 1];
    for (members, class) in usual.iter().chain(own) {
        for range in sets::parse(members).iter() {
            classes[range.start() as usize..=range.end() as usize].fill(*class);
        }
    }
    classes.into()
}

/// By code point.
pub(super) fn of(pattern: Pattern) -> &'static [Class] {
    type Table = LazyLock<Box<[Class]>>;
    const MARKS_AS_LETTERS: (&str, Class) = (r"\p{M}", Class::Letter);
    static USUAL: Table = LazyLock::new(|| table(&[]));
    static WITH_MARKS: Table = LazyLock::new(|| table(&[MARKS_AS_LETTERS]));
    static BY_CASE: Table = LazyLock::new(|| {
        table(&[
            (r"[\p{Lu}\p{Lt}]", Class::Upper),
            (r"\p{Ll}", Class::Lower),
            (r"\p{M}", Class::Mark),
        ])
    });
    static WITH_CONTROLS: Table =
        LazyLock::new(|| table(&[MARKS_AS_LETTERS, (r"[\p{C}--\s]", Class::Control)]));
    match pattern {
        Pattern::Llama {
            marks_are_letters: true,
            ..
        } => &WITH_MARKS,
        Pattern::Gpt2(_) | Pattern::Llama { .. } => &USUAL,
        Pattern::O200k { .. } => &BY_CASE,
        Pattern::DeepSeek => &WITH_CONTROLS,
    }
}
