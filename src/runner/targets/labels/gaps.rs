//! The words that stand for a missing label, and when such a word is a class after all.

use super::names::folded;
use super::survey::CountedClass;

/// A class is a stray if the rarest other one is this many times as common.
const STRAY_RATIO: u64 = 10;

/// What else a word for a missing value may be.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Gap {
    /// Nothing: only a program writes it.
    Certain,
    /// Hardly anything but a word's tag.
    Likely,
    /// `None`, beside `Mild` and `Severe`.
    Word,
    /// `NA`, beside `EU`.
    Code,
    /// `-`, beside `+`.
    Mark,
}

/// How a name is written.
#[derive(PartialEq, Eq)]
enum Style {
    Marks,
    Capitals,
    Capitalized,
    Other,
}

impl Style {
    fn of(name: &str) -> Self {
        if !name.contains(char::is_alphanumeric) {
            Self::Marks
        } else if !name.starts_with(char::is_uppercase) {
            Self::Other
        } else if name.contains(char::is_lowercase) {
            Self::Capitalized
        } else {
            Self::Capitals
        }
    }
}

impl Gap {
    /// Knows what spreadsheets, R, pandas, databases and people write.
    pub fn of(label: &str) -> Option<Self> {
        Some(match folded(label).as_str() {
            "#n/a" | "#nv" | "#n/d" | "#n/b" | "#na" | "<na>" | "\\n" => Self::Certain,
            "n/a" | "n.a." | "nan" | "null" | "(null)" => Self::Likely,
            "none" => Self::Word,
            "na" => Self::Code,
            "-" | "--" | "–" | "—" | "?" | "." => Self::Mark,
            _ if is_formula_error(label) => Self::Certain,
            _ => return None,
        })
    }

    /// Whether the word looks like one of `others`, which are the column's undoubted classes.
    pub fn fits_in(self, word: &CountedClass, others: &[CountedClass]) -> bool {
        let style = Style::of(&word.name);
        let mut peers = others
            .iter()
            .filter(|other| Style::of(&other.name) == style);
        let is_stray = word.count == 1 || word.count * STRAY_RATIO <= rarest(others);
        let is_common = word.count >= rarest(others);
        match self {
            Self::Certain | Self::Likely => false,
            Self::Mark => word.count > 1 && peers.next().is_some(),
            Self::Word => !is_stray && peers.next().is_some(),
            Self::Code => {
                !is_stray && peers.any(|peer| is_common || peer.name.len() == word.name.len())
            }
        }
    }

    /// Whether a word that does not fit in is still too common to be left out unasked.
    pub fn may_be_class(self, word: &CountedClass, others: &[CountedClass]) -> bool {
        let has_other_meaning = matches!(self, Self::Word | Self::Code | Self::Mark);
        has_other_meaning && !others.is_empty() && word.count >= rarest(others).max(STRAY_RATIO)
    }
}

fn rarest(classes: &[CountedClass]) -> u64 {
    classes.iter().map(|class| class.count).min().unwrap_or(0)
}

/// Such as `#DIV/0!`, `#NAME?` and `#WERT!`. Each language of a spreadsheet has its own.
fn is_formula_error(label: &str) -> bool {
    label.len() > 3
        && label.starts_with('#')
        && label.ends_with(['!', '?'])
        && !label.contains(char::is_lowercase)
}
