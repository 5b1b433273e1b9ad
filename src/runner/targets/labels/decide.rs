//! Decides the kind of a run's labels, and their names.

use std::collections::HashSet;

use arrow_schema::DataType;

use super::cells::Splitting;
use super::judge::{LabelEvidence, ValueKind};
use super::names::{Ids, trim};
use super::scheme::{Declared, LabelKind, LabelScheme, NamesOrigin, Notation};
use super::survey::Survey;
use crate::error::{Error, InFile, Result};
use crate::runner::options::{JobSettings, OnNull};
use crate::runner::stated::ColumnType;
use crate::source::quoted;
use crate::source::{LookAhead, OnBadRow, Surveyed};
use crate::tokenizer::Tokenizer;

/// A job's label column, in some inputs.
pub(super) struct LabelColumn<'a> {
    pub name: &'a str,
    /// Its index among the columns that the job reads.
    pub place: usize,
    pub settings: &'a JobSettings,
    pub tokenizer: &'a Tokenizer,
    pub inputs: &'a [&'a Surveyed],
}

impl LabelColumn<'_> {
    /// Checks one input's type of the labels.
    pub fn check_type(labels: &DataType, stated: Option<ColumnType>) -> Result<()> {
        let is_scalar = |kind: &DataType| {
            use DataType::{Binary, Boolean, Null, Utf8};
            kind.is_numeric() || matches!(kind, Null | Boolean | Utf8 | Binary)
        };
        let cause = match item_type(labels) {
            None if is_scalar(labels) => return Ok(()),
            Some(_) if stated.is_some() => {
                "⟦types⟧ cannot state the type of a list of labels".into()
            }
            Some(item) if is_scalar(item) => return Ok(()),
            _ => {
                format!("labels must be integers, scores or names, or a list of them, not {labels}")
            }
        };
        Err(Error::data(cause))
    }

    /// The scheme of a new run. Where only the values can tell, it reads them all.
    pub async fn decide(&self, look_ahead: &LookAhead<'_>) -> Result<LabelScheme> {
        let mut scheme = LabelScheme {
            kind: self.kind_by_types(),
            notation: self.notation(Notation::default()),
            declared: self.declared(),
            ..LabelScheme::default()
        };
        self.check_kind(scheme.kind)?;
        self.take_known_names(&mut scheme)?;
        if self.needs_survey(&scheme) {
            let survey = self.survey(look_ahead, &scheme).await?;
            self.take_findings(&survey, &mut scheme)?;
        } else if scheme.kind == LabelKind::Class && scheme.names.is_none() && self.has_floats() {
            scheme.kind = LabelKind::Score;
        }
        Ok(scheme)
    }

    /// The scheme of more inputs, whose ids must mean what the run's do.
    pub fn following(&self, run: LabelScheme) -> Result<LabelScheme> {
        if self.settings.label_separator.is_some() && run.kind != LabelKind::MultiHot {
            return Err(Error::usage(format!(
                "the run has {}, so ⟦label_separator⟧ cannot be used",
                run.kind.described()
            )));
        }
        self.check_kind(run.kind)?;
        Ok(LabelScheme {
            notation: self.notation(run.notation),
            declared: self.declared(),
            ..run
        })
    }

    /// The inputs with rows. The types of an empty file mean nothing.
    fn filled(&self) -> impl Iterator<Item = &Surveyed> {
        let inputs = self.inputs.iter().copied();
        inputs.filter(|input| !input.description.is_empty)
    }

    fn untyped(&self) -> impl Iterator<Item = &Surveyed> {
        self.filled().filter(|input| input.description.lacks_types)
    }

    fn type_in(&self, input: &Surveyed) -> DataType {
        match self.settings.label_type() {
            Some(stated) => stated.data_type(),
            None => input.description.types[self.place].clone(),
        }
    }

    /// The type of one label, whether or not it lies in a list.
    fn scalar_in(&self, input: &Surveyed) -> DataType {
        let own = self.type_in(input);
        item_type(&own).unwrap_or(&own).clone()
    }

    fn has_floats(&self) -> bool {
        let mut scalars = self.filled().map(|input| self.scalar_in(input));
        scalars.any(|own| own.is_numeric() && !own.is_integer())
    }

    fn has_semicolons(&self) -> bool {
        let mut untyped = self.untyped().peekable();
        untyped.peek().is_some() && untyped.all(|input| input.description.has_semicolons)
    }

    /// Whether a row has one text, which is a list of words. `None` if no input shows a text.
    fn has_words(&self) -> Option<bool> {
        let mut texts = self.filled().map(|input| &input.description.types[0]);
        let text = texts.find(|text| !text.is_null())?;
        Some(text.is_nested() && self.settings.text_count() == 1)
    }

    /// Only the values can tell scores, or lists that are written as text, from [`LabelKind::Class`].
    fn kind_by_types(&self) -> LabelKind {
        if self.settings.label_separator.is_some() {
            return LabelKind::MultiHot;
        }
        let mut types = self.filled().map(|input| self.type_in(input));
        let first = types.find(|own| !own.is_null());
        let has_lists = first.map(|own| item_type(&own).is_some());
        match (has_lists, self.has_words()) {
            (Some(true), Some(false)) => LabelKind::MultiHot,
            (Some(true), _) | (None, Some(true)) => LabelKind::Words,
            _ => LabelKind::Class,
        }
    }

    /// Fails unless each input can have labels of this kind.
    fn check_kind(&self, kind: LabelKind) -> Result<()> {
        for input in self.filled() {
            let own = self.type_in(input);
            let fits = match kind {
                LabelKind::MultiHot => true,
                LabelKind::Words => item_type(&own).is_some(),
                LabelKind::Class | LabelKind::Score => item_type(&own).is_none(),
            };
            if !fits && !own.is_null() {
                let cause = format!(
                    "the column {:?} is {own} here, and the run has {}",
                    self.name,
                    kind.described()
                );
                return Err(Error::data(cause)).in_file(&input.entry.url);
            }
            let text = &input.description.types[0];
            if kind == LabelKind::Words && !text.is_nested() && !text.is_null() {
                let cause = "the run has a label for each word, which needs text that is already split, \
                             as a list of words a row";
                return Err(Error::data(cause)).in_file(&input.entry.url);
            }
        }
        Ok(())
    }

    /// What the run has decided, and what these inputs add to it.
    fn notation(&self, run: Notation) -> Notation {
        let separator = self.settings.label_separator.clone().or(run.separator);
        let are_all_untyped = self.filled().all(|input| input.description.lacks_types);
        Notation {
            has_decimal_commas: run.has_decimal_commas || self.has_semicolons(),
            nulls_are_blank: separator.is_some() && are_all_untyped,
            separator,
        }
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
    fn take_known_names(&self, scheme: &mut LabelScheme) -> Result<()> {
        let stated = self.settings.label_names.iter();
        let stated = Vec::from_iter(stated.map(|name| trim(name).to_owned()));
        let mut seen = HashSet::new();
        let declared = scheme.declared.iter().flat_map(|group| &group.names);
        let declared = Vec::from_iter(declared.filter(|name| seen.insert(*name)).cloned());
        if !stated.is_empty() {
            self.number(stated, NamesOrigin::Stated, scheme)
        } else if !declared.is_empty() {
            self.check_one_task(&scheme.declared)?;
            self.number(declared, NamesOrigin::Declared, scheme)
        } else {
            Ok(())
        }
    }

    /// Inputs that each declare several classes, and none in common, are for different tasks.
    fn check_one_task(&self, declared: &[Declared]) -> Result<()> {
        let mut groups = declared.iter().filter(|group| group.names.len() > 1);
        let Some(first) = groups.next() else {
            return Ok(());
        };
        let ids = Ids::new(&first.names);
        let Some(other) =
            groups.find(|group| group.names.iter().all(|name| ids.get(name).is_none()))
        else {
            return Ok(());
        };
        let url = |group: &Declared| &self.inputs[group.inputs[0]].entry.url;
        let cause = format!(
            "the column {:?} has no class in common with that of {}; name the files of one task, \
             or list all classes with ⟦label_names⟧",
            self.name,
            url(first)
        );
        Err(Error::data(cause)).in_file(url(other))
    }

    /// Gives the scheme these classes. Unless they are stated, a model that names them all decides their order.
    fn number(
        &self,
        names: Vec<String>,
        origin: NamesOrigin,
        scheme: &mut LabelScheme,
    ) -> Result<()> {
        let of_model = self.tokenizer.class_names();
        let model = Ids::new(of_model);
        let unknown = Vec::from_iter(names.iter().filter(|name| model.get(name).is_none()));
        let known: HashSet<i64> = names.iter().filter_map(|name| model.get(name)).collect();
        let is_models = !names.is_empty() && known.len() == names.len();
        // Data for another task shares a class or two with the model, such as O. Data that shares most of them is
        // probably for the model's own task, and has a misspelt class.
        if origin == NamesOrigin::Sorted
            && let Some(name) = unknown.first()
            && known.len() > unknown.len()
        {
            return Err(Error::data(format!(
                "the model's config.json names {} of the {} classes of the column {:?}, but not {}; \
                 give the order of the classes with ⟦label_names⟧",
                known.len(),
                names.len(),
                self.name,
                quoted(name)
            )));
        }
        (scheme.names, scheme.origin) = match is_models && origin != NamesOrigin::Stated {
            true => (Some(of_model.to_vec()), NamesOrigin::Model),
            false => (Some(names), origin),
        };
        Ok(())
    }

    fn needs_survey(&self, scheme: &LabelScheme) -> bool {
        let is_multi_hot = scheme.kind == LabelKind::MultiHot;
        let can_read = LookAhead::can_read(self.inputs);
        if scheme.names.is_some() {
            // Its integers may be no ids, but a 0 or a 1 for each class.
            return is_multi_hot && scheme.declared.is_empty() && can_read;
        }
        let scalars = Vec::from_iter(self.filled().map(|input| self.scalar_in(input)));
        let is_unknown = scalars.iter().any(is_string) || scalars.iter().all(DataType::is_null);
        // The first rows of a CSV file promise nothing of the rest.
        let may_surprise = self.untyped().next().is_some()
            && matches!(self.settings.label_type(), None | Some(ColumnType::Float));
        is_multi_hot || is_unknown || (may_surprise && can_read)
    }

    async fn survey(&self, look_ahead: &LookAhead<'_>, scheme: &LabelScheme) -> Result<Survey> {
        let in_a_pipe = Error::usage(format!(
            "a pipe cannot be read ahead for the values of {:?}; list the classes with ⟦label_names⟧, \
             or state the type of numbers with ⟦types⟧",
            self.name
        ));
        let splitting = match (&scheme.notation.separator, self.settings.label_type()) {
            (Some(separator), _) => Splitting::At(separator.clone()),
            (None, Some(_)) => Splitting::Never,
            (None, None) => Splitting::WrittenLists,
        };
        let mut survey = Survey::default();
        look_ahead
            .read(
                self.inputs,
                self.settings.wanted_labels(self.name),
                in_a_pipe,
                move |column| Survey::of(column, &splitting),
                |later| survey.add(later),
            )
            .await?;
        Ok(survey)
    }

    fn take_findings(&self, survey: &Survey, scheme: &mut LabelScheme) -> Result<()> {
        if scheme.kind == LabelKind::Class && !survey.list_lengths.is_empty() {
            self.check_written_lists(survey)?;
            scheme.kind = LabelKind::MultiHot;
        }
        let input = &self.settings.input;
        let has_typed_strings =
            |input: &Surveyed| !input.description.lacks_types && is_string(&self.scalar_in(input));
        let evidence = LabelEvidence {
            column: self.name,
            survey,
            kind: scheme.kind,
            stated_type: self.settings.label_type(),
            model: &Ids::new(self.tokenizer.class_names()),
            has_semicolons: self.has_semicolons(),
            has_true_strings: !input.all_varchar && self.filled().any(has_typed_strings),
            skips_gaps: self.settings.on_null == OnNull::Skip || input.on_bad_row == OnBadRow::Skip,
        };
        if scheme.kind == LabelKind::MultiHot {
            evidence.check_not_multi_hot_already()?;
        }
        if scheme.names.is_some() {
            return Ok(());
        }
        match evidence.judge()? {
            ValueKind::Names(names) => self.number(names, NamesOrigin::Sorted, scheme)?,
            ValueKind::Scores { has_decimal_commas } => {
                scheme.kind = LabelKind::Score;
                scheme.notation.has_decimal_commas |= has_decimal_commas;
            }
            ValueKind::Integers if scheme.kind == LabelKind::MultiHot => {
                scheme.names = Some(evidence.ids_as_names()?);
                scheme.origin = NamesOrigin::Sorted;
            }
            ValueKind::Integers => {}
        }
        Ok(())
    }

    /// Texts that read as lists are the classes of whole texts, if all are lists and the texts are not split.
    fn check_written_lists(&self, survey: &Survey) -> Result<()> {
        let doubt = match &survey.first_single {
            Some(single) => format!(
                "and also {}; if every cell is a list of labels, pass ⟦label_separator⟧. \
                 If each is one class, state the type text with ⟦types⟧",
                quoted(single)
            ),
            None if self.has_words() == Some(true) => "and a label for each word needs a true list, \
                 as JSON Lines and Parquet have; for several labels of a whole text, pass ⟦label_separator⟧"
                .into(),
            None => return Ok(()),
        };
        Err(Error::data(format!(
            "the column {:?} holds lists that are written as text, {doubt}",
            self.name
        )))
    }
}

fn is_string(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Utf8 | DataType::Binary)
}

fn item_type(data_type: &DataType) -> Option<&DataType> {
    match data_type {
        DataType::List(item) | DataType::FixedSizeList(item, _) => Some(item.data_type()),
        _ => None,
    }
}
