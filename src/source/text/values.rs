//! What the values of one field, over a file's first lines, seem to be.

use std::collections::HashSet;

/// The start of a user's text, for a message.
pub(crate) fn quoted(text: impl AsRef<[u8]>) -> String {
    let start = String::from_iter(String::from_utf8_lossy(text.as_ref()).chars().take(60));
    format!("{start:?}")
}

/// Whether a tag such as `B-LOC` or `I` puts its word in a span, in IOB or one of its kin.
fn is_in_span(tag: &[u8]) -> bool {
    matches!(
        tag,
        [
            b'B' | b'I' | b'E' | b'S' | b'L' | b'U' | b'M',
            b'-' | b'_',
            _,
            ..
        ] | [b'B' | b'I']
    )
}

pub(in crate::source) struct FieldValues<'a>(Vec<&'a [u8]>);

impl<'a> FromIterator<&'a [u8]> for FieldValues<'a> {
    fn from_iter<I: IntoIterator<Item = &'a [u8]>>(values: I) -> Self {
        Self(Vec::from_iter(values))
    }
}

impl FieldValues<'_> {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn distinct(&self) -> usize {
        HashSet::<_>::from_iter(&self.0).len()
    }

    /// Real files have a few slips, so nine in ten are enough.
    pub fn nearly_all(&self, holds: impl Fn(&[u8]) -> bool) -> bool {
        10 * self.count(holds) >= 9 * self.len()
    }

    fn count(&self, holds: impl Fn(&[u8]) -> bool) -> usize {
        self.0.iter().filter(|value| holds(value)).count()
    }

    /// Whether a few values come again and again, as those of classes do.
    pub fn recur(&self) -> bool {
        (2..=self.len() / 2).contains(&self.distinct())
    }

    /// Ranges such as `1-2` count too.
    pub fn are_numbers(&self) -> bool {
        self.nearly_all(|value| {
            let is_allowed = |byte: &u8| byte.is_ascii_digit() || b"-.".contains(byte);
            value.iter().any(u8::is_ascii_digit) && value.iter().all(is_allowed)
        })
    }

    pub fn are_span_tags(&self) -> bool {
        self.nearly_all(|value| value == b"O" || is_in_span(value))
    }

    /// Whether they are such tags, and not all `O`.
    pub fn marks_spans(&self) -> bool {
        self.are_span_tags() && self.count(is_in_span) > 0
    }

    pub fn are_mostly_placeholders(&self) -> bool {
        2 * self.count(|value| value == b"_" || value == b"-") > self.len()
    }
}
