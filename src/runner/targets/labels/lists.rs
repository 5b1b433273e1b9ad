//! Several labels in one text.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use super::cells::parse_score;
use super::names::{folded, trim};

/// These seldom stand in a name.
const SEPARATORS: [&str; 3] = [",", ";", "|"];
/// These often do, as in `Sci/Tech` and `very good`.
const WEAK_SEPARATORS: [&str; 3] = ["/", "+", " "];

/// The labels between separators. Spark puts square brackets around them all, and PostgreSQL braces.
pub(super) fn split<'a>(text: &'a str, separator: &str) -> impl Iterator<Item = &'a str> {
    let inner = between(text, '[', ']').or_else(|| between(text, '{', '}'));
    let inner = inner.filter(|inner| !inner.contains(['[', ']', '{', '}']));
    let parts = inner.unwrap_or(text).split(separator).map(trim);
    parts.filter(|part| !part.is_empty())
}

fn between(text: &str, open: char, close: char) -> Option<&str> {
    text.strip_prefix(open)?.strip_suffix(close)
}

/// The items of a list, tuple or set of strings or numbers as Python prints it, or of a JSON array. NumPy
/// leaves out the commas, or writes each item as in `np.int64(1)`.
pub(super) fn written_list(text: &str) -> Option<Vec<Cow<'_, str>>> {
    let is_between_items = |c: char| matches!(c, ',' | ')') || c.is_whitespace();
    // A tuple always has a comma, which tells it from a name such as `(1)`.
    let tuple = || between(text, '(', ')').filter(|inner| inner.is_empty() || inner.contains(','));
    let mut rest = between(text, '[', ']')
        .or_else(|| between(text, '{', '}'))
        .or_else(tuple)
        .or((text == "set()").then_some(""))?;
    let mut items = Vec::new();
    loop {
        rest = rest.trim_start_matches(is_between_items);
        if rest.starts_with("np.") {
            rest = rest.split_once('(')?.1;
        }
        let end = match rest.chars().next() {
            None => return Some(items),
            Some(quote @ ('\'' | '"')) => {
                let end = end_of_string(rest, quote)?;
                let name: String = json5::from_str(&rest[..end]).ok()?;
                let name = trim(&name);
                items.extend((!name.is_empty()).then(|| name.to_owned().into()));
                end
            }
            Some(_) => {
                let end = rest.find(is_between_items).unwrap_or(rest.len());
                parse_score(&rest[..end])?;
                items.push(rest[..end].into());
                end
            }
        };
        rest = &rest[end..];
    }
}

/// Where the string at the start of `text` ends, with its closing quote.
fn end_of_string(text: &str, quote: char) -> Option<usize> {
    let mut characters = text.char_indices().skip(1);
    while let Some((at, character)) = characters.next() {
        if character == quote {
            return Some(at + 1);
        }
        if character == '\\' {
            characters.next();
        }
    }
    None
}

/// Among a column's different values, one that seems to join several labels, and its separator. A comma alone
/// shows nothing, as in `Business, Finance`. The parts must be numbers, or turn up in other values.
pub(super) fn find_joined<'a>(values: &[&'a str]) -> Option<(&'a str, &'static str)> {
    let mut separators = SEPARATORS.into_iter().chain(WEAK_SEPARATORS);
    separators.find_map(|separator| Some((joined_by(separator, values)?, separator)))
}

fn joined_by<'a>(separator: &str, values: &[&'a str]) -> Option<&'a str> {
    let parts_of = |value: &'a str| (value, Vec::from_iter(split(value, separator).map(folded)));
    let (joined, single): (Vec<_>, Vec<_>) = values
        .iter()
        .copied()
        .map(parts_of)
        .partition(|(_, parts)| parts.len() > 1);
    let alone: HashSet<&String> = single.iter().flat_map(|(_, parts)| parts).collect();
    let mut uses: HashMap<&String, usize> = HashMap::new();
    for part in joined.iter().flat_map(|(_, parts)| parts) {
        *uses.entry(part).or_default() += 1;
    }
    let are_labels = |parts: &[String]| {
        if WEAK_SEPARATORS.contains(&separator) {
            return parts.iter().all(|part| alone.contains(part));
        }
        parts.iter().any(|part| alone.contains(part))
            || parts.iter().all(|part| uses[part] > 1)
            || parts.iter().all(|part| part.parse::<u32>().is_ok())
    };
    let found = joined.iter().find(|(_, parts)| are_labels(parts));
    found.map(|(value, _)| *value)
}
