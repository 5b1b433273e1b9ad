//! Classification, regression and tagging: a column of classes, scores or tags becomes `labels`.

mod cells;
mod convert;
mod decide;
mod gaps;
mod judge;
mod lists;
mod names;
mod scheme;
mod survey;
mod training_file;

use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_cast::cast;
use arrow_schema::{DataType, Field};
use async_trait::async_trait;
use serde_json::{Value, json};

use self::convert::{Labeller, is_unlabelled};
use self::decide::LabelColumn;
use self::names::check_names;
pub(in crate::runner) use self::names::parse_names;
use self::scheme::LabelKind;
pub(in crate::runner) use self::scheme::{LabelScheme, NamesOrigin};
use self::training_file::check_has_no_training_file;
use super::{BatchValues, Converted, Noun, Presence, Target, TargetInput, TargetRows};
use crate::error::{Error, Result};
use crate::kernels::columns::{Columns, LABELS};
use crate::run::label_names::first_difference;
use crate::runner::options::{JobSettings, OnNull};
use crate::runner::planning::SurveyedJob;
use crate::runner::settings::TextColumns;
use crate::runner::stated::{ColumnType, Misfits};
use crate::shard::Totals;
use crate::source::{Surveyed, Wanted};

pub(in crate::runner) const NOUN: Noun = Noun {
    singular: "label",
    plural: "labels",
};

impl JobSettings {
    fn label_type(&self) -> Option<ColumnType> {
        self.types.get(self.label_column.as_ref()?).copied()
    }

    fn wanted_labels(&self, name: &str) -> Wanted {
        match self.label_type() {
            Some(stated) => Wanted::stated(name, stated == ColumnType::Text),
            None => Wanted::label(name),
        }
    }
}

/// Checks the options about labels against each other, whether or not the job has a label column.
pub(in crate::runner) fn check_options(settings: &JobSettings) -> Result<()> {
    check_names(&settings.label_names)?;
    let has_column = settings.label_column.is_some();
    let has_no_classes = matches!(
        settings.label_type(),
        Some(ColumnType::Float | ColumnType::Bool)
    );
    let cause = match settings.label_separator.as_deref() {
        Some("") => "⟦label_separator⟧ is empty",
        _ if !has_column && !settings.label_names.is_empty() => {
            "⟦label_names⟧ needs ⟦label_column⟧"
        }
        Some(_) if !has_column => "⟦label_separator⟧ needs ⟦label_column⟧",
        Some(_) if has_no_classes => {
            "⟦label_separator⟧ lies between classes, so it cannot be used with labels whose type is float or bool"
        }
        _ => return Ok(()),
    };
    Err(Error::usage(cause))
}

pub(super) struct Labels {
    wanted: Wanted,
    stated_type: Option<ColumnType>,
    on_null: OnNull,
    /// That of plain integers, until a plan's scheme is adopted.
    labeller: Labeller,
}

impl Labels {
    pub fn new(column: &str, settings: &JobSettings) -> Self {
        Self {
            wanted: settings.wanted_labels(column),
            stated_type: settings.label_type(),
            on_null: settings.on_null,
            labeller: Labeller::new(LabelScheme::default(), settings.on_null),
        }
    }

    fn kind(&self) -> LabelKind {
        self.labeller.scheme.kind
    }

    fn column_in<'a>(
        &'a self,
        job: &SurveyedJob<'a>,
        inputs: &'a [&'a Surveyed],
    ) -> LabelColumn<'a> {
        let place = job.settings.place_of(NOUN);
        LabelColumn {
            name: &self.wanted.name,
            place: place.expect("the labels are among their job's targets"),
            settings: job.settings,
            tokenizer: job.tokenizer,
            inputs,
        }
    }

    /// Fails if one split numbers its classes and another names them, since each would get ids of its own.
    async fn check_written_alike(
        &self,
        job: &SurveyedJob<'_>,
        splits: &[Vec<&Surveyed>],
    ) -> Result<()> {
        let mut numbered = None;
        let mut named = None;
        for inputs in splits {
            let Some(first) = inputs.first() else {
                continue;
            };
            let column = self.column_in(job, inputs);
            // A split that is refused by itself is no error, since all inputs together have been accepted.
            match column.decide(job.look_ahead).await {
                Ok(scheme) if scheme.names.is_none() => numbered = Some(&first.entry.url),
                Ok(scheme) if !scheme.mixes_numbers_and_words() => named = Some(&first.entry.url),
                _ => {}
            }
        }
        match numbered.zip(named) {
            Some((numbered, named)) => Err(Error::data(format!(
                "the labels are names here, and numbers in {numbered}; list the classes in the order of their \
                 numbers with ⟦label_names⟧"
            ))
            .in_file(named)),
            None => Ok(()),
        }
    }
}

#[async_trait]
impl Target for Labels {
    fn noun(&self) -> Noun {
        NOUN
    }

    fn wanted(&self) -> Wanted {
        self.wanted.clone()
    }

    fn check_type(&self, own: &DataType, _: TextColumns<DataType>) -> Result<()> {
        LabelColumn::check_type(own, self.stated_type)
    }

    fn fields(&self) -> Vec<Field> {
        vec![self.labeller.scheme.field()]
    }

    fn read<'a>(&'a self, input: TargetInput<'a>) -> Result<Box<dyn BatchValues + 'a>> {
        let mut misfits = Misfits::new();
        let column = match (self.stated_type, self.kind()) {
            // The labeller reads decimal commas and separators, which a plain conversion would refuse.
            (None, _) | (_, LabelKind::Score | LabelKind::MultiHot) => Arc::clone(input.column),
            (Some(stated), _) => stated.impose(&self.wanted.name, input.column, &mut misfits)?,
        };
        let values = self.labeller.convert(&column, input.input, &mut misfits)?;
        let converted = Converted { values, misfits };
        match self.kind() {
            LabelKind::Words => Ok(Box::new(WordLabels(converted))),
            _ => Ok(Box::new(converted)),
        }
    }

    fn columns(&self, rows: &TargetRows) -> Result<Vec<ArrayRef>> {
        if self.kind() != LabelKind::Words {
            return Ok(vec![self.labeller.stored(rows.repeated_values()?)?]);
        }
        let aligned = Columns::new(rows.encoded, rows.rows.clone(), rows.pad, None)?.labels();
        let field = self.labeller.scheme.field();
        Ok(vec![cast(&aligned, field.data_type())?])
    }

    fn obeys_types(&self) -> bool {
        true
    }

    fn points_at_tokens(&self) -> bool {
        self.kind() == LabelKind::Words
    }

    fn bytes_a_row(&self) -> u32 {
        self.labeller.stored_bytes()
    }

    fn count(&self, rows: &TargetRows, totals: &mut Totals) {
        let indexes = rows.value_indexes();
        let unlabelled = indexes.filter(|&index| is_unlabelled(rows.values, index as usize));
        totals.unlabelled_rows += unlabelled.count() as u64;
    }

    fn feature(&self) -> Option<(&'static str, Value)> {
        Some((LABELS, self.labeller.scheme.feature()?))
    }

    async fn decide(
        &self,
        job: &SurveyedJob<'_>,
        splits: &[Vec<&Surveyed>],
    ) -> Result<Option<Value>> {
        let column = self.column_in(job, &job.inputs);
        let scheme = column.decide(job.look_ahead).await?;
        if scheme.origin == NamesOrigin::Sorted {
            check_has_no_training_file(&job.inputs).await?;
        }
        if scheme.mixes_numbers_and_words() {
            self.check_written_alike(job, splits).await?;
        }
        Ok(Some(json!(scheme)))
    }

    fn follow(&self, decision: &Value, job: &SurveyedJob, inputs: &[&Surveyed]) -> Result<Value> {
        let of_run = LabelScheme::read(decision)?;
        let scheme = self.column_in(job, inputs).following(of_run)?;
        Ok(json!(scheme))
    }

    fn adopt(&mut self, decision: &Value) -> Result<()> {
        self.labeller = Labeller::new(LabelScheme::read(decision)?, self.on_null);
        Ok(())
    }

    fn inherits(&self, own: &JobSettings, example: &JobSettings) -> bool {
        own.label_names == example.label_names && own.label_separator == example.label_separator
    }

    /// Inputs may write the same labels in different ways, so only the kind and the names count.
    fn conflict(&self, is: &Value, was: &Value) -> Result<Option<String>> {
        let is = LabelScheme::read(is)?;
        let was = LabelScheme::read(was)?;
        let names = is.names.as_deref().zip(was.names.as_deref());
        let in_names =
            names.and_then(|(is, was)| first_difference((is, "in this job"), (was, "in the run")));
        let differs = (&was.names, was.kind) != (&is.names, is.kind);
        Ok(in_names.or_else(|| differs.then(|| "the run's labels are of another kind".into())))
    }
}

/// A list of labels a row, one for each word.
struct WordLabels(Converted);

impl BatchValues for WordLabels {
    /// The encoder treats a null list as it treats a null text.
    fn judge(&mut self, row: usize) -> Result<Presence> {
        self.0.judge(row).map(|_| Presence::Present)
    }

    fn word_labels(&self) -> Option<ArrayRef> {
        Some(Arc::clone(&self.0.values))
    }

    fn finish(self: Box<Self>) -> ArrayRef {
        self.0.values
    }
}
