//! From the survey of a label column to what its values are, or to a refusal if they leave that in doubt.

use std::collections::HashSet;

use super::cells::{Label, parse_score};
use super::gaps::Gap;
use super::lists::find_joined;
use super::names::{Ids, folded};
use super::scheme::LabelKind;
use super::survey::{CountedClass, MOST_NAME_BYTES, MOST_NAMES, Survey, ValueForm};
use crate::error::{Error, Result};
use crate::runner::stated::ColumnType;
use crate::source::quoted;

/// Words are strays among numbers that are this many times as common.
const STRAY_RATIO: u64 = 100;
const FRACTIONS: [ValueForm; 2] = [ValueForm::Decimal, ValueForm::WithComma];
const AS_CLASSES: &str = "list the classes with ⟦label_names⟧, or state the type text with ⟦types⟧";

pub(super) enum ValueKind {
    Integers,
    Scores {
        has_decimal_commas: bool,
    },
    /// In sorted order.
    Names(Vec<String>),
}

/// A surveyed column, and what else is known of it.
pub(super) struct LabelEvidence<'a> {
    pub column: &'a str,
    pub survey: &'a Survey,
    /// [`LabelKind::Class`] stands for any one label a row.
    pub kind: LabelKind,
    pub stated_type: Option<ColumnType>,
    pub model: &'a Ids,
    /// The fields of its files lie between semicolons, as they do where a comma is the decimal mark.
    pub has_semicolons: bool,
    /// Its format tells strings from numbers, and it has strings.
    pub has_true_strings: bool,
    /// The job leaves out a row whose label is missing.
    pub skips_gaps: bool,
}

impl LabelEvidence<'_> {
    pub fn judge(&self) -> Result<ValueKind> {
        match self.stated_type {
            Some(ColumnType::Text) => self.names(self.survey.classes(&[ValueForm::Name])),
            Some(ColumnType::Int | ColumnType::Bool) => Ok(ValueKind::Integers),
            Some(ColumnType::Float) => Ok(ValueKind::Scores {
                has_decimal_commas: self.has_semicolons || self.has_ungrouped_comma(),
            }),
            None => self.infer(),
        }
    }

    fn refusal(&self, cause: &str) -> Error {
        Error::data(format!("the column {:?} {cause}", self.column))
    }

    fn infer(&self) -> Result<ValueKind> {
        if let Some(total) = self.survey.total_at_the_end() {
            return Err(self.refusal(&format!(
                "ends with {}, which is the sum of the rest; delete that row of totals, \
                 or state the type with ⟦types⟧ if it is a label",
                quoted(total)
            )));
        }
        let words = self.words_without_gaps()?;
        if words.is_empty() && !self.survey.has_long_value {
            return self.numbers();
        }
        if self.kind == LabelKind::Class {
            self.check_not_joined(&words)?;
            self.check_no_stray_stop(&words)?;
        }
        // A test set may hide its classes behind -1, which is then no class.
        let mut numbers = self.survey.values(&ValueForm::NUMBERS);
        if self.kind == LabelKind::Class && numbers.all(|number| number == "-1") {
            return self.sorted(words);
        }
        self.check_not_mixed(&words)?;
        self.names(words)
    }

    /// The classes that are no numbers.
    fn words_without_gaps(&self) -> Result<Vec<CountedClass>> {
        let mut words = Vec::new();
        let mut suspects = Vec::new();
        for class in self.survey.classes(&[ValueForm::Name]) {
            match Gap::of(&class.name) {
                Some(gap) if self.model.get(&class.name).is_none() => suspects.push((gap, class)),
                _ => words.push(class),
            }
        }
        // Tag sets have marks and abbreviations of every sort.
        let are_tags = self.kind == LabelKind::Words && !words.is_empty();
        let (classes, gaps): (Vec<_>, Vec<_>) = suspects.into_iter().partition(|(gap, class)| {
            (are_tags && *gap != Gap::Certain) || gap.fits_in(class, &words)
        });
        if let Some((_, word)) = gaps
            .iter()
            .find(|(gap, word)| gap.may_be_class(word, &words))
        {
            return Err(self.refusal(&format!(
                "holds {} {} times, which is a class or a missing label; list the classes with ⟦label_names⟧, \
                 and if it is not one of them, pass ⟦on_null=skip⟧ too",
                quoted(&word.name),
                word.count
            )));
        }
        if let Some((_, gap)) = gaps.first().filter(|_| !self.skips_gaps) {
            return Err(self.refusal(&format!(
                "holds {} {} time(s), which looks like a missing label; ⟦on_null=skip⟧ leaves out those rows. \
                 If it is a class, {AS_CLASSES}",
                quoted(&gap.name),
                gap.count
            )));
        }
        words.extend(classes.into_iter().map(|(_, class)| class));
        Ok(words)
    }

    fn check_not_joined(&self, words: &[CountedClass]) -> Result<()> {
        let words = words.iter().map(|class| class.name.as_str());
        let values = Vec::from_iter(words.chain(self.survey.values(&[ValueForm::Integer])));
        match find_joined(&values) {
            Some((value, separator)) => Err(self.refusal(&format!(
                "holds {}, which looks like several labels; pass ⟦label_separator⟧ {separator:?}. \
                 If it is one class, {AS_CLASSES}",
                quoted(value)
            ))),
            None => Ok(()),
        }
    }

    fn check_no_stray_stop(&self, words: &[CountedClass]) -> Result<()> {
        let names: HashSet<String> = words.iter().map(|class| folded(&class.name)).collect();
        let repeats_another = |class: &&CountedClass| {
            let stem = class.name.strip_suffix('.');
            stem.is_some_and(|stem| names.contains(&folded(stem)))
        };
        match words.iter().find(repeats_another) {
            Some(class) => Err(self.refusal(&format!(
                "holds {}, and the same without the full stop; mend one of them. If they differ, {AS_CLASSES}",
                quoted(&class.name)
            ))),
            None => Ok(()),
        }
    }

    /// Words among scores, or a few among integers, are more likely slips than classes.
    fn check_not_mixed(&self, words: &[CountedClass]) -> Result<()> {
        let word_count: u64 = words.iter().map(|class| class.count).sum();
        let integer_count = self.survey.count(&[ValueForm::Integer]);
        let is_lone = word_count == 1 && integer_count > 1;
        let are_strays = is_lone || word_count * STRAY_RATIO <= integer_count;
        match words.first() {
            Some(word) if are_strays || self.survey.count(&FRACTIONS) > 0 => {
                Err(self.refusal(&format!(
                    "holds numbers, and also {}; state its type with ⟦types⟧: \
                     int or float makes such a row a bad row, and text makes each value a class",
                    quoted(&word.name)
                )))
            }
            _ => Ok(()),
        }
    }

    fn numbers(&self) -> Result<ValueKind> {
        let Some(fraction) = self.survey.values(&FRACTIONS).next() else {
            let is_code = |value: &str| value.len() > 1 && value.starts_with('0');
            let has_codes = self.survey.values(&[ValueForm::Integer]).any(is_code);
            return match self.has_true_strings && has_codes {
                true => self.names(Vec::new()),
                false => Ok(ValueKind::Integers),
            };
        };
        match self.kind {
            LabelKind::Words => Ok(ValueKind::Integers),
            LabelKind::MultiHot => Err(self.refusal(&format!(
                "has several labels a row, and holds the score {}; copy scores with ⟦keep⟧. \
                 If it is a class, {AS_CLASSES}",
                quoted(fraction)
            ))),
            LabelKind::Class | LabelKind::Score if self.has_true_strings => Err(self.refusal(&format!(
                "holds the string {}, which is a score or the code of a class; state the type float or text with ⟦types⟧",
                quoted(fraction)
            ))),
            LabelKind::Class | LabelKind::Score => self.scores(),
        }
    }

    /// NumPy's `savetxt` writes classes and scores alike with an exponent.
    fn check_not_whole_with_exponents(&self) -> Result<()> {
        let is_such = |value: &str| {
            value.contains(['e', 'E']) && parse_score(value).is_some_and(|n| n.fract() == 0.0)
        };
        let first = self.survey.values(&FRACTIONS).next();
        match first.filter(|_| self.survey.values(&FRACTIONS).all(is_such)) {
            Some(value) => Err(self.refusal(&format!(
                "holds whole numbers such as {}, which are classes or scores; state the type int or float with ⟦types⟧",
                quoted(value)
            ))),
            None => Ok(()),
        }
    }

    fn scores(&self) -> Result<ValueKind> {
        self.check_not_whole_with_exponents()?;
        let Some(with_comma) = self.survey.values(&[ValueForm::WithComma]).next() else {
            return Ok(ValueKind::Scores {
                has_decimal_commas: false,
            });
        };
        let with_comma = quoted(with_comma);
        if !self.has_semicolons {
            return Err(self.refusal(&format!(
                "holds {with_comma}, which is a score or several labels; state the type float with ⟦types⟧, \
                 or pass ⟦label_separator⟧ \",\""
            )));
        }
        let mut with_points = self.survey.values(&[ValueForm::Decimal]);
        match with_points.find(|value| may_be_grouped(value, '.')) {
            Some(with_point) => Err(self.refusal(&format!(
                "holds {with_comma} and {}, where one mark may set off thousands; if both are decimal marks, \
                 state the type float with ⟦types⟧",
                quoted(with_point)
            ))),
            None => Ok(ValueKind::Scores {
                has_decimal_commas: true,
            }),
        }
    }

    fn has_ungrouped_comma(&self) -> bool {
        let mut with_commas = self.survey.values(&[ValueForm::WithComma]);
        with_commas.any(|value| !may_be_grouped(value, ','))
    }

    /// `words`, and the column's numbers as names among them.
    fn names(&self, mut words: Vec<CountedClass>) -> Result<ValueKind> {
        words.extend(self.survey.classes(&ValueForm::NUMBERS));
        self.sorted(words)
    }

    fn sorted(&self, classes: Vec<CountedClass>) -> Result<ValueKind> {
        if self.survey.is_overfull() {
            return Err(self.too_many());
        }
        let mut names = Vec::from_iter(classes.into_iter().map(|class| class.name));
        names.sort();
        Ok(ValueKind::Names(names))
    }

    fn too_many(&self) -> Error {
        self.refusal(&format!(
            "does not look like classes, of which there may be {MOST_NAMES}, with names of \
             {MOST_NAME_BYTES} bytes at most; pass ⟦label_names⟧, or copy it with ⟦keep⟧"
        ))
    }

    /// Names for the ids from 0 to the column's highest, so that each has its place in a multi-hot row.
    pub fn ids_as_names(&self) -> Result<Vec<String>> {
        let values = self.survey.values(&[ValueForm::Integer]);
        let ids = values.filter_map(|value| Label::Text(value.into()).as_integer());
        let highest = ids.max().unwrap_or(-1);
        if highest >= MOST_NAMES as i64 {
            return Err(self.too_many());
        }
        Ok((0..=highest).map(|id| id.to_string()).collect())
    }

    /// Read as ids, `[0, 1, 0]` would be the classes 0 and 1.
    pub fn check_not_multi_hot_already(&self) -> Result<()> {
        let lengths = Vec::from_iter(&self.survey.list_lengths);
        let is_share = |value: &str| parse_score(value).is_some_and(|n| (0.0..=1.0).contains(&n));
        let has_shares = self.survey.count(&ValueForm::NUMBERS) > 0
            && self.survey.values(&ValueForm::NUMBERS).all(is_share);
        let is_a_row_of_shares = match lengths[..] {
            [&only] => only > 1,
            [.., &longest] => longest > 2,
            [] => false,
        };
        match has_shares && is_a_row_of_shares {
            true => Err(self.refusal(
                "has a number from 0 to 1 for each class, so it lists no classes; copy it with ⟦keep⟧",
            )),
            false => Ok(()),
        }
    }
}

/// Whether the mark in a number such as `1,234` may set off thousands.
fn may_be_grouped(number: &str, mark: char) -> bool {
    let digits = number.trim_start_matches(['-', '+']);
    digits.split_once(mark).is_some_and(|(before, after)| {
        (1..=3).contains(&before.len()) && !before.starts_with('0') && after.len() == 3
    })
}
