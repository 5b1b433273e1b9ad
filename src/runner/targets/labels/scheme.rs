//! What a job makes of its label column. A plan stores the decision, so that every unit follows it.

use arrow_schema::{DataType, Field};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::NOUN;
use crate::error::{Error, Result};
use crate::kernels::columns::{LABELS, list_type};
use crate::run::plan::PlanFile;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(in crate::runner) enum LabelKind {
    /// An integer for each word.
    Words,
    /// One integer for the whole text.
    #[default]
    Class,
    /// One number for the whole text.
    Score,
    /// For each class, 1.0 if the whole text has it and else 0.0. It always has names.
    MultiHot,
}

impl LabelKind {
    pub fn described(self) -> &'static str {
        match self {
            Self::Words => "a label for each word",
            Self::Class => "one class a row",
            Self::Score => "one score a row",
            Self::MultiHot => "several labels a row",
        }
    }
}

/// How the inputs write their labels.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Notation {
    pub separator: Option<String>,
    pub has_decimal_commas: bool,
    /// CSV writes a cell with none of the classes as it writes a null.
    pub nulls_are_blank: bool,
}

/// What decided the order of the names.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(in crate::runner) enum NamesOrigin {
    /// There are no names, or the plan does not say.
    #[default]
    Unknown,
    Stated,
    /// The model's `config.json`.
    Model,
    /// The inputs' `ClassLabel`.
    Declared,
    /// They are the values that the inputs have, so other inputs may give another order.
    Sorted,
}

/// The names that some inputs give their own integers.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Declared {
    pub names: Vec<String>,
    /// Indexes among the plan's inputs.
    pub inputs: Vec<usize>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(in crate::runner) struct LabelScheme {
    pub kind: LabelKind,
    /// A name's index is its id.
    pub names: Option<Vec<String>>,
    #[serde(default)]
    pub origin: NamesOrigin,
    #[serde(default)]
    pub(super) notation: Notation,
    pub(super) declared: Vec<Declared>,
}

impl LabelScheme {
    /// Whether the data gave classes such as `1` beside ones such as `other`.
    pub fn mixes_numbers_and_words(&self) -> bool {
        let names = self.names.as_deref().unwrap_or_default();
        let numbers = names.iter().filter(|name| name.parse::<i64>().is_ok());
        self.origin == NamesOrigin::Sorted && (1..names.len()).contains(&numbers.count())
    }

    /// `None` if the plan has no label column.
    pub fn of(plan: &PlanFile) -> Result<Option<Self>> {
        plan.decisions.get(NOUN.plural).map(Self::read).transpose()
    }

    pub fn read(decision: &Value) -> Result<Self> {
        Self::deserialize(decision)
            .map_err(|error| Error::data(format!("the plan's labels cannot be read: {error}")))
    }

    /// `datasets` takes a column for a `ClassLabel` only if it is a nullable one of 64-bit integers.
    pub fn field(&self) -> Field {
        let is_named = self.names.is_some();
        let data_type = match self.kind {
            LabelKind::Words if is_named => list_type(DataType::Int64),
            LabelKind::Words => list_type(DataType::Int32),
            LabelKind::Class => DataType::Int64,
            LabelKind::Score => DataType::Float32,
            LabelKind::MultiHot => list_type(DataType::Float32),
        };
        Field::new(LABELS, data_type, is_named)
    }

    /// What tells `datasets` the names.
    pub fn feature(&self) -> Option<Value> {
        let class = json!({"_type": "ClassLabel", "names": self.names.as_ref()?});
        match self.kind {
            LabelKind::Class => Some(class),
            // Its later releases write `List`, which the earlier ones do not read.
            LabelKind::Words => Some(json!({"_type": "Sequence", "feature": class})),
            // A `ClassLabel` cannot be a float.
            LabelKind::Score | LabelKind::MultiHot => None,
        }
    }
}
