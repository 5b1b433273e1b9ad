//! The different values of a label column, and how often each occurs.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use arrow_array::ArrayRef;

use super::cells::{Label, LabelCell, LabelCells, Splitting, parse_score, plain_digits};
use super::gaps::Gap;
use super::names::folded;
use crate::error::Result;

/// A column with more different values is hardly one of classes.
pub(super) const MOST_NAMES: usize = 100_000;
pub(super) const MOST_NAME_BYTES: usize = 1000;
/// The share by which a printed sum may differ from the true one.
const ROUNDING: f64 = 1e-4;

/// What a value looks like, quoted or not.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum ValueForm {
    Integer,
    Decimal,
    /// `4,5`, which is a score or two labels.
    WithComma,
    Name,
}

impl ValueForm {
    pub const NUMBERS: [Self; 3] = [Self::Integer, Self::Decimal, Self::WithComma];

    fn of(value: &str) -> Self {
        if plain_digits(value).parse::<i64>().is_ok() {
            Self::Integer
        } else if parse_score(value).is_some() {
            Self::Decimal
        } else if parse_score(&value.replacen(',', ".", 1)).is_some() {
            Self::WithComma
        } else {
            Self::Name
        }
    }
}

/// All spellings of one value.
pub(super) struct CountedClass {
    /// The most common spelling, so that a few stray ones do not move the class in the sorted order.
    pub name: String,
    pub count: u64,
}

#[derive(Default)]
pub(super) struct Survey {
    /// Of each form, no more than one past [`MOST_NAMES`].
    counts: BTreeMap<ValueForm, BTreeMap<String, u64>>,
    pub has_long_value: bool,
    /// The lengths of the cells that are lists.
    pub list_lengths: BTreeSet<usize>,
    /// The first cell that is neither a list nor a gap.
    pub first_single: Option<String>,
    /// The last cell, if it is one label.
    last: Option<String>,
}

impl Survey {
    pub fn of(column: &ArrayRef, splitting: &Splitting) -> Result<Self> {
        let cells = LabelCells::new(column, splitting)?;
        let mut survey = Self::default();
        let mut counts: HashMap<String, u64> = HashMap::new();
        let mut note = |label: &Label| {
            let text = label.text();
            match counts.get_mut(&*text) {
                Some(count) => *count += 1,
                None => _ = counts.insert(text.into_owned(), 1),
            }
        };
        // The job itself reports a cell that cannot be read.
        for cell in (0..column.len()).filter_map(|row| cells.get(row).ok()) {
            match cell {
                LabelCell::Null => {}
                LabelCell::One(label) => {
                    note(&label);
                    if survey.first_single.is_none() && Gap::of(&label.text()).is_none() {
                        survey.first_single = Some(label.text().into_owned());
                    }
                }
                LabelCell::Several(labels) => {
                    labels.iter().for_each(&mut note);
                    survey.list_lengths.insert(labels.len());
                }
            }
        }
        if let Some(Ok(LabelCell::One(label))) =
            column.len().checked_sub(1).map(|row| cells.get(row))
        {
            survey.last = Some(label.text().into_owned());
        }
        for (value, count) in counts {
            if value.len() > MOST_NAME_BYTES {
                survey.has_long_value = true;
            } else {
                let of_form = survey.counts.entry(ValueForm::of(&value)).or_default();
                of_form.insert(value, count);
            }
        }
        Ok(survey)
    }

    /// Adds the survey of later rows.
    pub fn add(&mut self, later: Self) {
        self.has_long_value |= later.has_long_value;
        self.list_lengths.extend(later.list_lengths);
        self.first_single = self.first_single.take().or(later.first_single);
        self.last = later.last.or(self.last.take());
        for (form, more) in later.counts {
            let counts = self.counts.entry(form).or_default();
            for (value, count) in more {
                if counts.len() <= MOST_NAMES {
                    *counts.entry(value).or_default() += count;
                }
            }
        }
    }

    fn counted<'a>(&'a self, forms: &[ValueForm]) -> impl Iterator<Item = (&'a String, &'a u64)> {
        forms
            .iter()
            .filter_map(|form| self.counts.get(form))
            .flatten()
    }

    pub fn values<'a>(&'a self, forms: &[ValueForm]) -> impl Iterator<Item = &'a str> {
        self.counted(forms).map(|(value, _)| value.as_str())
    }

    /// How many labels have these forms.
    pub fn count(&self, forms: &[ValueForm]) -> u64 {
        self.counted(forms).map(|(_, count)| count).sum()
    }

    /// The last cell, if it is the sum of the others, as under a spreadsheet's table.
    pub fn total_at_the_end(&self) -> Option<&str> {
        let number = |value: &str| parse_score(&value.replacen(',', ".", 1)).map(f64::from);
        let last = self.last.as_deref()?;
        let total = number(last)?;
        let (mut sum, mut terms, mut largest) = (0.0, 0, 0.0_f64);
        for (value, &count) in self.counted(&ValueForm::NUMBERS) {
            let above = count - u64::from(value == last);
            let term = number(value)?;
            if above > 0 && term != 0.0 {
                sum += term * above as f64;
                terms += above;
                largest = largest.max(term.abs());
            }
        }
        // A few small classes may add up by chance, as 1, 2 and 3 do.
        let stands_out = terms > 2 && total.abs() >= 2.0 * largest;
        (stands_out && (sum - total).abs() <= total.abs() * ROUNDING).then_some(last)
    }

    pub fn is_overfull(&self) -> bool {
        self.has_long_value || self.counts.values().any(|counts| counts.len() > MOST_NAMES)
    }

    pub fn classes(&self, forms: &[ValueForm]) -> Vec<CountedClass> {
        let mut spellings = Vec::from_iter(self.counted(forms));
        // Of two that are as common, the one in small letters comes first.
        spellings.sort_by_key(|&(name, count)| Reverse((count, name)));
        let mut classes = BTreeMap::new();
        for (name, count) in spellings {
            let class = classes.entry(folded(name)).or_insert_with(|| CountedClass {
                name: name.clone(),
                count: 0,
            });
            class.count += count;
        }
        classes.into_values().collect()
    }
}
