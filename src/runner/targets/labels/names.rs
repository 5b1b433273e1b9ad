//! The names of classes: how they are stated, and which spellings are one name.

use std::collections::{HashMap, HashSet};

use unicode_normalization_alignments::UnicodeNormalization;

use crate::error::{Error, InFile, Result};
use crate::options::parse_list;

/// Reads names between commas, a JSON array, or `@FILE`, which is a local file.
pub(in crate::runner) fn parse_names(text: &str) -> Result<Vec<String>> {
    match text.strip_prefix('@') {
        Some(path) => read_names(path).in_file(path),
        None => parse_list("label_names", text),
    }
}

/// The file has a name a line, or a JSON array.
fn read_names(path: &str) -> Result<Vec<String>> {
    let bytes = std::fs::read(path)?;
    // A byte-order mark chooses UTF-16. Without its mark, UTF-16 shows as NULs.
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if is_malformed || text.contains('\0') {
        return Err(Error::usage(
            "this is not UTF-8 text; save the file of ⟦label_names⟧ as UTF-8",
        ));
    }
    let names: Vec<String> = serde_json::from_str(&text).unwrap_or_else(|_| {
        let lines = text.split(['\n', '\r']).map(trim);
        let filled = lines.filter(|line| !line.is_empty());
        filled.map(String::from).collect()
    });
    if names.is_empty() {
        return Err(Error::usage("the file of ⟦label_names⟧ holds no name"));
    }
    Ok(names)
}

pub(super) fn check_names(names: &[String]) -> Result<()> {
    let mut seen = HashSet::new();
    match names
        .iter()
        .map(|name| trim(name))
        .find(|name| name.is_empty() || !seen.insert(*name))
    {
        Some("") => Err(Error::usage("⟦label_names⟧ holds an empty name")),
        Some(name) => Err(Error::usage(format!("⟦label_names⟧ holds {name:?} twice"))),
        None => Ok(()),
    }
}

/// Takes off outer blanks, and the invisible ones that come with pasted text.
pub(super) fn trim(text: &str) -> &str {
    text.trim_matches(|c: char| {
        c.is_whitespace() || matches!(c, '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{feff}')
    })
}

/// What all spellings of a name have in common, whatever their case and Unicode form.
pub(super) fn folded(name: &str) -> String {
    let composed: String = trim(name).nfkc().map(|(c, _)| c).collect();
    // By way of capitals, ß meets SS.
    composed.to_uppercase().to_lowercase()
}

/// The id of each name.
pub(super) struct Ids {
    exact: HashMap<String, i64>,
    /// `None` where the list tells several spellings apart.
    by_folded: HashMap<String, Option<i64>>,
}

impl Ids {
    pub fn new(names: &[String]) -> Self {
        let mut exact = HashMap::new();
        let mut by_folded = HashMap::new();
        for (name, id) in names.iter().zip(0..) {
            exact.insert(trim(name).to_owned(), id);
            by_folded
                .entry(folded(name))
                .and_modify(|shared| *shared = None)
                .or_insert(Some(id));
        }
        Self { exact, by_folded }
    }

    pub fn get(&self, name: &str) -> Option<i64> {
        match self.exact.get(name) {
            Some(&id) => Some(id),
            None => *self.by_folded.get(&folded(name))?,
        }
    }
}
