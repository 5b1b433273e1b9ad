//! The digest that stored formats use: XXH3 of 128 bits, as hexadecimal text.

use xxhash_rust::xxh3::xxh3_128;

pub(crate) fn digest(bytes: &[u8]) -> String {
    as_text(xxh3_128(bytes))
}

pub(crate) fn as_text(digest: u128) -> String {
    format!("{digest:032x}")
}
