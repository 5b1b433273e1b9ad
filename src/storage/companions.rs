//! The files that come with a data set and hold none of its rows.

use std::collections::HashMap;

use super::backend::Listing;
use super::listing::split_path;

const NOTES: [&str; 9] = [
    "authors",
    "changelog",
    "citation",
    "contributing",
    "copying",
    "licence",
    "license",
    "notice",
    "readme",
];
const ORDINARY_WORDS: [&str; 5] = ["authors", "changelog", "citation", "contributing", "notice"];
const NOTE_EXTENSIONS: [&str; 7] = ["", "bib", "cff", "html", "md", "rst", "txt"];
/// As Hugging Face `datasets`, Kaggle, Croissant and Frictionless write them.
const METADATA: [&str; 6] = [
    "croissant.json",
    "datapackage.json",
    "dataset-metadata.json",
    SPLITS,
    INFO,
    "dataset_infos.json",
];
const INFO: &str = "dataset_info.json";
/// It marks a folder whose subfolders are the splits of a data set.
pub(crate) const SPLITS: &str = "dataset_dict.json";

fn is_note(name: &str) -> bool {
    let (stem, extension) = name.split_once('.').unwrap_or((name, ""));
    // `LICENSE-MIT` is a note, while `license-texts.txt` may be data.
    let is_shouted = !stem.contains(char::is_lowercase);
    let first_word = stem.split(['-', '_']).next().filter(|_| is_shouted);
    let is_among = |word: &str, known: &[&str]| known.contains(&word.to_ascii_lowercase().as_str());
    is_among(first_word.unwrap_or(stem), &NOTES) && is_among(extension, &NOTE_EXTENSIONS)
}

/// Whether a note's name could as well be that of a text in a corpus. A README, a licence and a name in capitals cannot.
pub(super) fn may_be_text(name: &str) -> bool {
    let is_word = |stem: &str| {
        stem.contains(char::is_lowercase)
            && ORDINARY_WORDS.contains(&stem.to_ascii_lowercase().as_str())
    };
    name.strip_suffix(".txt").is_some_and(is_word)
}

/// `datasets` keeps the results of `map` beside the rows that it has saved.
fn is_state(name: &str) -> bool {
    name == "state.json" || (name.starts_with("cache-") && name.ends_with(".arrow"))
}

/// How many files a saved data set has, by the name of one of them.
fn saved_total(name: &str) -> Option<&str> {
    let numbers = name.strip_prefix("data-")?.strip_suffix(".arrow")?;
    numbers.split_once("-of-").map(|(_, total)| total)
}

/// The file, if any, that must be looked for before this module can judge the one at `path`.
pub(super) fn witness_of(path: &str) -> Option<String> {
    let (folder, name) = split_path(path);
    (is_state(name) || saved_total(name).is_some()).then(|| format!("{folder}{INFO}"))
}

/// `path` is one of the listing's.
pub(super) fn is_companion(path: &str, listing: &Listing) -> bool {
    let (folder, name) = split_path(path);
    is_note(name)
        || METADATA.contains(&name)
        || (is_state(name) && listing.contains_key(&format!("{folder}{INFO}")))
}

/// Whether a file in an archive is hidden, a note or metadata, as it would be in a folder.
#[cfg(feature = "runner")]
pub(crate) fn is_side_file(path: &str) -> bool {
    let mut names = path.split('/').filter(|&name| name != ".");
    names.any(super::glob::is_hidden) || is_companion(path, &Listing::default())
}

/// Saving a data set again in another number of files leaves the old ones, which hold the old rows.
/// Gives two of `paths` that come from different savings.
pub(super) fn stale_pair<'a>(paths: &[&'a str], listing: &Listing) -> Option<[&'a str; 2]> {
    let mut first_by_folder = HashMap::new();
    for &path in paths {
        let (folder, name) = split_path(path);
        let Some(total) = saved_total(name) else {
            continue;
        };
        let (first, first_total) = *first_by_folder.entry(folder).or_insert((path, total));
        if total != first_total && listing.contains_key(&format!("{folder}{INFO}")) {
            return Some([first, path]);
        }
    }
    None
}
