//! Everything about a job that decides the bytes of its shards.

use std::collections::BTreeMap;

use arrow_array::new_empty_array;
use arrow_schema::DataType;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::answers::Answers;
use super::kept::{self, KeptColumns};
use super::labels::LabelColumn;
use super::stated::ColumnType;
use crate::error::{Error, ErrorKind, Result};
use crate::kernels::Input;
use crate::options::{EncodeOptions, Truncation, choice};
use crate::run::plan::PlanFile;
use crate::shard::format::TextName;
use crate::shard::{Compression, Totals};
use crate::source::{InputOptions, Reading, Wanted, only_nulls};

choice! {
    /// What becomes of a row whose text is null.
    #[derive(Default)]
    pub enum OnNull for "on_null" {
        /// It is encoded as an empty text, so rows stay aligned with the input.
        #[default]
        Empty = "empty",
        /// It is left out.
        Skip = "skip",
        /// The job stops and names the row.
        Fail = "fail",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct JobSettings {
    #[serde(flatten)]
    pub input: InputOptions,
    #[serde(flatten)]
    pub options: EncodeOptions,
    /// The text columns after the first, which is the input's.
    pub more_columns: Vec<String>,
    /// None, one for all text columns, or one for each.
    pub prefixes: Vec<String>,
    pub pair_column: Option<String>,
    pub label_column: Option<String>,
    pub label_names: Vec<String>,
    /// What stands between the labels of a cell that has several.
    pub label_separator: Option<String>,
    pub answer_column: Option<String>,
    pub keep: Vec<String>,
    pub types: BTreeMap<String, ColumnType>,
    pub min_tokens: Option<usize>,
    pub max_tokens: Option<usize>,
    pub on_null: OnNull,
    pub pack: bool,
    pub whole_documents: bool,
    pub shard_size: u64,
    pub compression: Compression,
    /// Recorded here because the tokenizer's fingerprint leaves it out.
    pub pad_token: Option<String>,
    /// Whether split words get a space that a text does not.
    pub space_split_words: bool,
    /// Where the stored `position_ids` start. `None` means 0.
    pub first_position: Option<u32>,
    /// The token that the job puts after each packed document.
    pub end_token: Option<String>,
}

impl Default for JobSettings {
    fn default() -> Self {
        Self {
            input: InputOptions::default(),
            options: EncodeOptions::new(),
            more_columns: Vec::new(),
            prefixes: Vec::new(),
            pair_column: None,
            label_column: None,
            label_names: Vec::new(),
            label_separator: None,
            answer_column: None,
            keep: Vec::new(),
            types: BTreeMap::new(),
            min_tokens: None,
            max_tokens: None,
            on_null: OnNull::default(),
            pack: false,
            whole_documents: false,
            shard_size: 256_000_000,
            compression: Compression::default(),
            pad_token: None,
            space_split_words: false,
            first_position: None,
            end_token: None,
        }
    }
}

/// A job's wanted columns, or their types, by what it does with them.
pub(super) struct ByUse<'a, T> {
    pub texts: &'a [T],
    pub pair: Option<&'a T>,
    pub labels: Option<&'a T>,
    pub answers: Option<&'a T>,
    pub kept: &'a [T],
}

impl<'a, T> ByUse<'a, T> {
    /// The text that answers lie in.
    pub fn context(&self, settings: &JobSettings) -> &'a T {
        self.pair
            .filter(|_| settings.context_sequence() == 1)
            .unwrap_or(&self.texts[0])
    }
}

/// Reads sizes such as `256MB`, `1.5GiB` and `4096`.
pub(crate) fn parse_size(text: &str) -> Result<u64> {
    match text.trim().parse() {
        Ok(bytesize::ByteSize(bytes)) if bytes > 0 => Ok(bytes),
        _ => Err(Error::usage(format!(
            "{text:?} is not a size; write it like 256MB or 1GiB"
        ))),
    }
}

/// A template less the end tokens at its two ends, since the job puts one between documents itself.
fn without_outer_tokens<'a>(mut template: &'a str, end: &str) -> &'a str {
    while let Some(rest) = template.trim_end().strip_suffix(end) {
        template = rest;
    }
    template.trim_start_matches(end)
}

impl JobSettings {
    /// A setting that the plan's release did not know has its default.
    pub fn of(plan: &PlanFile) -> Result<Self> {
        serde_json::from_value(Value::Object(plan.settings.clone()))
            .map_err(|error| Error::data(format!("the plan's settings cannot be read: {error}")))
    }

    /// Whether an input that was opened with these settings serves for the `other` ones.
    pub fn reads_like(&self, other: &Self) -> bool {
        self.input == other.input && self.types == other.types
    }

    pub fn text_count(&self) -> usize {
        1 + self.more_columns.len()
    }

    pub fn text_names(&self) -> Vec<TextName> {
        TextName::all(&self.input.column, &self.more_columns)
    }

    /// Which text of a row its answer lies in: the second, unless only the first is cut into windows.
    pub fn context_sequence(&self) -> u8 {
        u8::from(self.pair_column.is_some() && self.options.truncation != Truncation::OnlyFirst)
    }

    /// Among the wanted columns, the text that has an answer in the other one.
    pub fn question_column(&self) -> Option<usize> {
        let has_question = self.answer_column.is_some() && self.pair_column.is_some();
        has_question.then(|| 1 - usize::from(self.context_sequence()))
    }

    pub fn label_type(&self) -> Option<ColumnType> {
        self.types.get(self.label_column.as_ref()?).copied()
    }

    pub fn wanted_labels(&self, name: &str) -> Wanted {
        match self.label_type() {
            Some(_) => Wanted::stated(name),
            None => Wanted::label(name),
        }
    }

    /// The columns come in the order of [`ByUse`].
    pub fn reading(&self) -> Result<Reading> {
        let texts = self.more_columns.iter().chain(&self.pair_column);
        let mut others = Vec::from_iter(texts.map(|name| Wanted::text(name)));
        others.extend(
            self.label_column
                .as_deref()
                .map(|name| self.wanted_labels(name)),
        );
        others.extend(self.answer_column.as_deref().map(Wanted::verbatim));
        for name in &self.keep {
            let is_stated = self.types.contains_key(name);
            others.push(if is_stated {
                Wanted::stated(name)
            } else {
                Wanted::value(name)
            });
        }
        let texts = self.text_count() + usize::from(self.pair_column.is_some());
        let labels_at = self.label_column.is_some().then_some(texts);
        let mut input = self.input.clone();
        if let Some((template, end)) = input.template.as_mut().zip(self.end_token.as_ref()) {
            *template = without_outer_tokens(template, end).into();
        }
        Ok(Reading::new(&input, others)?.with_labels_at(labels_at))
    }

    pub(super) fn kept(&self) -> KeptColumns<'_> {
        KeptColumns {
            names: &self.keep,
            stated: &self.types,
        }
    }

    pub(super) fn by_use<'a, T>(&self, wanted: &'a [T]) -> ByUse<'a, T> {
        let (texts, mut rest) = wanted.split_at(self.text_count());
        let mut next_if_given =
            |name: &Option<String>| name.as_ref().and_then(|_| rest.split_off_first());
        ByUse {
            texts,
            pair: next_if_given(&self.pair_column),
            labels: next_if_given(&self.label_column),
            answers: next_if_given(&self.answer_column),
            kept: rest,
        }
    }

    /// Checks that a file's columns, of these types, can be encoded.
    pub fn check_types(&self, types: &[DataType]) -> Result<()> {
        let types = self.by_use(types);
        for (name, data_type) in self.keep.iter().zip(types.kept) {
            kept::check_storable(name, data_type, self.types.get(name).copied())?;
        }
        for text in types.texts.iter().chain(types.pair) {
            let checked = Input::new(&new_empty_array(text)).check_types();
            checked.map_err(|error| error.with_kind(ErrorKind::Data))?;
        }
        if let Some(labels) = types.labels {
            LabelColumn::check_type(labels, self.label_type())?;
        }
        types.answers.map_or(Ok(()), |answers| {
            Answers::check_types(answers, types.context(self))
        })
    }

    /// Fails for a run none of whose rows had a text.
    pub fn check_some_text(&self, totals: &Totals) -> Result<()> {
        // A row that is skipped for its missing label or answer counts as null too.
        let has_targets = self.label_column.is_some() || self.answer_column.is_some();
        let counts_texts_alone = self.on_null != OnNull::Skip || !has_targets;
        let has_only_nulls =
            totals.null_rows > 0 && totals.null_rows + totals.bad_rows == totals.input_rows;
        if counts_texts_alone && has_only_nulls {
            return Err(only_nulls("a text column", totals.null_rows));
        }
        Ok(())
    }

    /// By name, in the order of the names.
    pub fn to_map(&self) -> Map<String, Value> {
        let mut map = if let Ok(Value::Object(map)) = serde_json::to_value(self) {
            map
        } else {
            Map::new()
        };
        map.sort_keys();
        map
    }
}
