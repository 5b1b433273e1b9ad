//! Listing keys exactly as they are.
//!
//! The client fails a whole page for one key that is no valid path, and tidies others into the keys of
//! other objects. So each key is escaped before the client sees it, and restored afterwards.

use object_store::ObjectMeta;
use object_store::list::{PaginatedListOptions, PaginatedListStore};
use object_store::path::Path;
use quick_xml::Reader;
use quick_xml::escape::unescape;
use quick_xml::events::Event;
use url::form_urlencoded::{Serializer, parse};

use super::exchange::Purpose;
use crate::error::Result;
use crate::storage::listing::Depth;

/// S3 and Google use the first two, and Azure the third.
const KEY_ELEMENTS: [&[u8]; 3] = [b"Key", b"Prefix", b"Name"];

fn escape(key: &str) -> String {
    Serializer::new(String::new())
        .append_pair("key", key)
        .finish()
}

fn restore(escaped: &Path) -> String {
    let pairs = parse(escaped.as_ref().as_bytes());
    pairs.map(|(_, key)| key).collect()
}

pub(super) fn escape_keys(listing: &[u8]) -> Result<String, Box<dyn std::error::Error>> {
    let listing = std::str::from_utf8(listing)?.trim_start_matches('\u{feff}');
    let mut reader = Reader::from_str(listing);
    let mut escaped = String::new();
    let mut copied = 0;
    loop {
        match reader.read_event()? {
            Event::Start(tag) if KEY_ELEMENTS.contains(&tag.name().as_ref()) => {
                let start = reader.buffer_position() as usize;
                let key = reader.read_text(tag.name())?;
                escaped.push_str(&listing[copied..start]);
                escaped.push_str(&escape(&unescape(&key)?));
                copied = start + key.len();
            }
            Event::Eof => return Ok(escaped + &listing[copied..]),
            _ => {}
        }
    }
}

pub(in crate::storage) struct ExactPage {
    pub objects: Vec<(String, ObjectMeta)>,
    /// Each ends in a slash.
    pub folders: Vec<String>,
    pub next: Option<String>,
}

/// One page of the keys that start with `prefix`.
pub(in crate::storage) async fn exact_page(
    store: &dyn PaginatedListStore,
    prefix: &str,
    depth: Depth,
    token: Option<String>,
) -> Result<ExactPage> {
    let mut options = PaginatedListOptions {
        delimiter: (depth == Depth::Level).then(|| "/".into()),
        page_token: token,
        ..PaginatedListOptions::default()
    };
    options.extensions.insert(Purpose::ExactKeys);
    let prefix = Some(prefix).filter(|prefix| !prefix.is_empty());
    let page = store.list_paginated(prefix, options).await?;
    let with_key = |meta: ObjectMeta| (restore(&meta.location), meta);
    Ok(ExactPage {
        objects: page.result.objects.into_iter().map(with_key).collect(),
        folders: page.result.common_prefixes.iter().map(restore).collect(),
        next: page.page_token.filter(|token| !token.is_empty()),
    })
}
