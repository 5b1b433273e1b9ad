//! Where a token stands in its text.

use std::fmt;
use std::ops::Range;

use crate::options::OffsetUnit;

/// Where a token stands in its text, in [the options' unit](crate::EncodeOptions::offset_unit).
///
/// By default that is code points, as in Python. So this is no range that could index a `str`, which counts bytes.
///
/// ```
/// use wordpiece_arrow::{EncodeOptions, Extra, Tokenizer};
///
/// let text = "Café au lait";
/// let encoding = Tokenizer::default().encode(text, &EncodeOptions::text_only().with(Extra::OffsetMapping))?;
/// let offsets = encoding.offset_mapping().unwrap()[1];
/// assert_eq!((offsets.start, offsets.end), (5, 7));
/// assert_eq!(offsets.excerpt(text), Some("au"));
/// # Ok::<(), wordpiece_arrow::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Offsets {
    /// Where the token starts, from 0.
    pub start: usize,
    /// Where it ends. The end is excluded.
    pub end: usize,
    pub(super) unit: OffsetUnit,
}

impl Offsets {
    /// The token's part of the text that was encoded. `None` if the offsets do not fit `text`.
    ///
    /// Code points are counted from the text's start, so ask for [`OffsetUnit::Bytes`] if texts are long.
    pub fn excerpt(self, text: &str) -> Option<&str> {
        let byte = |offset| match self.unit {
            OffsetUnit::Bytes => Some(offset),
            OffsetUnit::CodePoints => {
                let starts = text.char_indices().map(|(start, _)| start);
                starts.chain([text.len()]).nth(offset)
            }
        };
        text.get(byte(self.start)?..byte(self.end)?)
    }
}

impl PartialEq<Range<usize>> for Offsets {
    fn eq(&self, range: &Range<usize>) -> bool {
        (self.start..self.end) == *range
    }
}

impl fmt::Display for Offsets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}..{}", self.start, self.end)
    }
}
