//! Whether the plain text files that a folder or a glob holds are its data, or only lie beside it.

use std::collections::HashMap;

use super::format::format_by_name;
use super::options::InputFormat;
use crate::error::{Error, Result};
use crate::storage::discover::Found;

fn is_plain(found: &Found) -> bool {
    format_by_name(found.file.location.name()) == Some(InputFormat::Text)
}

/// For each folder or glob that has data of another format than plain text, the URL of one such file.
pub(super) struct OtherFormats(HashMap<usize, String>);

impl OtherFormats {
    pub fn among<'a>(data: impl Iterator<Item = &'a Found>) -> Self {
        let mut by_input = HashMap::new();
        for found in data.filter(|found| !is_plain(found)) {
            if let Some(input) = found.listed_by {
                by_input
                    .entry(input)
                    .or_insert_with(|| found.file.location.to_string());
            }
        }
        Self(by_input)
    }

    fn beside(&self, found: &Found) -> Option<&String> {
        self.0.get(&found.listed_by?)
    }

    /// A file such as notice.txt is a text like any other, unless the data has another format.
    pub fn is_note(&self, found: &Found) -> bool {
        found.is_companion && (!found.may_be_text() || self.beside(found).is_some())
    }

    /// Fails for a file such as requirements.txt, whose lines would pass for rows.
    pub fn check(&self, found: &Found) -> Result<()> {
        match self.beside(found).filter(|_| is_plain(found)) {
            Some(other) => Err(Error::data(format!(
                "this plain text lies beside data of another format, such as {other}, and may not be data itself; \
                 choose the files with a glob, or give each format as an input of its own"
            ))
            .in_file(&found.file.location)),
            None => Ok(()),
        }
    }
}
