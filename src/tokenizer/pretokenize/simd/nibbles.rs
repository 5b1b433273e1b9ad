//! BERT's classes of ASCII, as two tables that a shuffle looks up.
//!
//! A byte's class is the AND of what its two nibbles find. Each bit is one row of the ASCII chart: bits 0 to 4
//! are rows with punctuation, and bits 5 and 6 rows with white space.

/// A class above this is white space.
pub(super) const PUNCTUATION_BITS: u8 = 0x1F;

pub(super) const BY_HIGH_NIBBLE: [u8; 16] = [
    0x20, 0, 0x41, 0x02, 0x04, 0x08, 0x04, 0x10, 0, 0, 0, 0, 0, 0, 0, 0,
];
pub(super) const BY_LOW_NIBBLE: [u8; 16] = [
    0x44, 1, 1, 1, 1, 1, 1, 1, 1, 0x21, 0x23, 0x1B, 0x1B, 0x3B, 0x1B, 0x0B,
];
