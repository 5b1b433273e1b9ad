//! Decides the kind of a run's labels, and their names.

use std::collections::{BTreeSet, HashSet};

use arrow_array::ArrayRef;
use arrow_schema::DataType;

use super::convert::{Label, Labels};
use super::{Declared, LabelKind, LabelScheme};
use crate::error::{Error, InFile, Result};
use crate::kernels::text::Lists;
use crate::runner::settings::JobSettings;
use crate::runner::stated::ColumnType;
use crate::source::{LookAhead, Surveyed, Wanted};

/// A column with more different values is hardly one of classes.
const MOST_NAMES: usize = 100_000;
const MOST_NAME_BYTES: usize = 1000;
/// How R, pandas, databases and spreadsheets write a missing number.
const GAPS: [&str; 7] = ["na", "n/a", "#n/a", "nan", "null", "none", "\\n"];

pub(in crate::runner) fn parse_names(text: &str) -> Result<Vec<String>> {
    crate::options::parse_list("label_names", text)
}

pub(in crate::runner) fn check_names(names: &[String]) -> Result<()> {
    let mut seen = HashSet::new();
    match names
        .iter()
        .map(|name| name.trim())
        .find(|name| name.is_empty() || !seen.insert(*name))
    {
        Some("") => Err(Error::usage("⟦label_names⟧ holds an empty name")),
        Some(name) => Err(Error::usage(format!("⟦label_names⟧ holds {name:?} twice"))),
        None => Ok(()),
    }
}

/// What the values of a column are.
#[derive(Default)]
struct Tally {
    /// No more than one past [`MOST_NAMES`].
    values: BTreeSet<String>,
    has_long_value: bool,
    has_strings: bool,
    /// These judge strings as if they were not quoted.
    has_names: bool,
    has_scores: bool,
}

impl Tally {
    fn of(column: &ArrayRef) -> Result<Self> {
        let items = Lists::new(column).map_or(column, |lists| lists.values);
        let labels = Labels::new(items)?;
        let mut tally = Self::default();
        for label in (0..items.len()).filter_map(|at| labels.get(at).ok()?) {
            let text = label.text();
            tally.has_strings |= matches!(label, Label::Text(_));
            tally.has_names |= label.as_score().is_none();
            tally.has_scores |= text.parse::<i64>().is_err();
            if text.len() > MOST_NAME_BYTES {
                tally.has_long_value = true;
            } else if !tally.values.contains(&*text) {
                tally.values.insert(text.into_owned());
            }
        }
        Ok(tally)
    }

    fn add(&mut self, other: Self) {
        self.has_long_value |= other.has_long_value;
        self.has_strings |= other.has_strings;
        self.has_names |= other.has_names;
        self.has_scores |= other.has_scores;
        for value in other.values {
            if self.values.len() <= MOST_NAMES {
                self.values.insert(value);
            }
        }
    }

    /// Numbers with a few words among them are more likely scores with gaps than classes.
    fn check_not_mixed(&self, column: &str) -> Result<()> {
        let (numbers, names): (Vec<_>, Vec<_>) = self
            .values
            .iter()
            .partition(|value| Label::Text(value).as_score().is_some());
        let has_fractions = numbers.iter().any(|number| number.parse::<i64>().is_err());
        let is_gap = |name: &&String| GAPS.contains(&name.to_lowercase().as_str());
        match names.first() {
            Some(name) if !numbers.is_empty() && (has_fractions || names.iter().all(is_gap)) => {
                Err(Error::data(format!(
                    "the column {column:?} holds numbers, and also {name:?}; state its type with ⟦types⟧: \
                 int or float makes such a row a bad row, and text makes each value a class"
                )))
            }
            _ => Ok(()),
        }
    }

    fn into_names(self, column: &str) -> Result<Vec<String>> {
        if self.has_long_value || self.values.len() > MOST_NAMES {
            return Err(Error::data(format!(
                "the column {column:?} does not look like classes, of which there may be {MOST_NAMES}, \
                 with names of {MOST_NAME_BYTES} bytes at most; pass ⟦label_names⟧, or copy it with ⟦keep⟧"
            )));
        }
        Ok(Vec::from_iter(self.values))
    }
}

/// A job's label column, in some inputs.
pub(in crate::runner) struct LabelColumn<'a> {
    pub name: &'a str,
    pub settings: &'a JobSettings,
    pub tokenizer: &'a crate::tokenizer::Tokenizer,
    pub inputs: &'a [&'a Surveyed],
}

impl LabelColumn<'_> {
    /// Checks one input's types of the text and of the labels.
    pub fn check_type(
        text: &DataType,
        labels: &DataType,
        stated: Option<ColumnType>,
    ) -> Result<()> {
        let is_scalar = |kind: &DataType| {
            use DataType::{Binary, Boolean, Null, Utf8};
            kind.is_numeric() || matches!(kind, Null | Boolean | Utf8 | Binary)
        };
        let cause = match item_type(labels) {
            None if is_scalar(labels) => return Ok(()),
            Some(_) if !text.is_nested() && !text.is_null() => {
                "a list of labels needs text that is already split, as a list of words a row; \
                 for several labels of a whole text, copy the list with ⟦keep⟧"
                    .into()
            }
            Some(_) if stated.is_some() => {
                "⟦types⟧ cannot state the type of a list of labels".into()
            }
            Some(item) if is_scalar(item) => return Ok(()),
            _ => format!(
                "labels must be integers, scores or names, or a list of them for each word, not {labels}"
            ),
        };
        Err(Error::data(cause))
    }

    fn type_in(&self, input: &Surveyed) -> DataType {
        let own = self.settings.by_use(&input.description.types).labels;
        match (self.settings.label_type(), own) {
            (Some(stated), _) => stated.data_type(),
            (None, Some(own)) if !input.description.is_empty => own.clone(),
            (None, _) => DataType::Null,
        }
    }

    /// Fails unless each input has lists, or each has single labels.
    fn check_shape(&self, has_lists: bool) -> Result<()> {
        for input in self.inputs {
            let own = self.type_in(input);
            if !own.is_null() && item_type(&own).is_some() != has_lists {
                let others = if has_lists {
                    "a label for each word"
                } else {
                    "one label a row"
                };
                let cause = format!(
                    "the column {:?} is {own} here, and the run has {others}",
                    self.name
                );
                return Err(Error::data(cause)).in_file(&input.entry.url);
            }
        }
        Ok(())
    }

    fn declared(&self) -> Vec<Declared> {
        let mut groups: Vec<Declared> = Vec::new();
        for (index, input) in self.inputs.iter().enumerate() {
            let Some(names) = &input.description.class_names else {
                continue;
            };
            match groups.iter_mut().find(|group| group.names == *names) {
                Some(group) => group.inputs.push(index),
                None => groups.push(Declared {
                    names: names.clone(),
                    inputs: vec![index],
                }),
            }
        }
        groups
    }

    /// The stated names, or else the declared ones in the order in which they appear.
    fn known_names(&self, declared: &[Declared]) -> Option<Vec<String>> {
        let mut names = Vec::from_iter(
            self.settings
                .label_names
                .iter()
                .map(|name| name.trim().to_owned()),
        );
        if names.is_empty() {
            let mut seen = HashSet::new();
            let all = declared.iter().flat_map(|group| &group.names);
            names.extend(all.filter(|name| seen.insert(*name)).cloned());
        }
        (!names.is_empty()).then_some(names)
    }

    /// The scheme of a new run. Where only the values can tell, it reads them all.
    pub async fn decide(&self, look_ahead: &LookAhead<'_>) -> Result<LabelScheme> {
        let types = Vec::from_iter(self.inputs.iter().map(|input| self.type_in(input)));
        let has_lists = match types.iter().find(|own| !own.is_null()) {
            Some(first) => item_type(first).is_some(),
            None => self
                .inputs
                .iter()
                .any(|input| input.description.types[0].is_nested()),
        };
        self.check_shape(has_lists)?;
        let declared = self.declared();
        let mut scheme = LabelScheme {
            kind: if has_lists {
                LabelKind::Words
            } else {
                LabelKind::Class
            },
            names: self.known_names(&declared),
            origin: super::NamesOrigin::Unknown,
            declared,
        };
        if scheme.names.is_some() {
            return Ok(scheme);
        }
        let scalars = Vec::from_iter(types.iter().map(|own| item_type(own).unwrap_or(own)));
        let has_strings = scalars
            .iter()
            .any(|own| matches!(own, DataType::Utf8 | DataType::Binary));
        let mut has_scores = scalars
            .iter()
            .any(|own| own.is_numeric() && !own.is_integer());
        if has_strings || scalars.iter().all(|own| own.is_null()) {
            let tally = self.tally(look_ahead).await?;
            if self.settings.label_type().is_none() {
                tally.check_not_mixed(self.name)?;
            }
            has_scores = tally.has_scores;
            if tally.has_names || (tally.has_strings && self.has_true_strings(&scalars)) {
                scheme.origin = super::NamesOrigin::Sorted;
                scheme.names = Some(tally.into_names(self.name)?);
                return Ok(scheme);
            }
        }
        if has_scores && !has_lists {
            scheme.kind = LabelKind::Score;
        }
        Ok(scheme)
    }

    /// Whether a string that holds a number is meant as a string, which in CSV it is not.
    fn has_true_strings(&self, scalars: &[&DataType]) -> bool {
        let is_meant = |(input, own): (&&Surveyed, &&DataType)| {
            let is_untyped = input.description.lacks_types || self.settings.input.all_varchar;
            matches!(own, DataType::Utf8 | DataType::Binary) && !is_untyped
        };
        self.settings.label_type() == Some(ColumnType::Text)
            || self.inputs.iter().zip(scalars).any(is_meant)
    }

    async fn tally(&self, look_ahead: &LookAhead<'_>) -> Result<Tally> {
        let in_a_pipe = Error::usage(format!(
            "a pipe cannot be read ahead for the values of {:?}; list the classes with ⟦label_names⟧, \
             or state the type of numbers with ⟦types⟧",
            self.name
        ));
        let mut tally = Tally::default();
        let column: Wanted = self.settings.wanted_labels(self.name);
        look_ahead
            .read(self.inputs, column, in_a_pipe, Tally::of, |more| {
                tally.add(more)
            })
            .await?;
        Ok(tally)
    }

    /// The scheme of an append, whose ids must mean what the run's do.
    pub fn following(&self, run: LabelScheme) -> Result<LabelScheme> {
        self.check_shape(run.kind == LabelKind::Words)?;
        Ok(LabelScheme {
            declared: self.declared(),
            ..run
        })
    }
}

fn item_type(data_type: &DataType) -> Option<&DataType> {
    match data_type {
        DataType::List(item) | DataType::FixedSizeList(item, _) => Some(item.data_type()),
        _ => None,
    }
}
