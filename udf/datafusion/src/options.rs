//! The struct literal that ends a call, such as `{context_size: 128}`.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, StringArray, StructArray};
use datafusion::arrow::datatypes::{DataType, Field, Fields};
use datafusion::arrow::util::display::array_value_to_string;
use datafusion::common::{DataFusionError, Result, ScalarValue, plan_datafusion_err, plan_err};
use wordpiece_arrow::{EncodeOptions, Extra, Padding, Tokenizer, TokenizerBuilder};

use crate::Tokenizers;

const TOKENIZER: &str = "tokenizer";
const FINGERPRINT: &str = "fingerprint";
const SKIP_SPECIAL_TOKENS: &str = "skip_special_tokens";

/// A call's options, parsed.
#[derive(Debug)]
pub(crate) struct CallOptions {
    pub tokenizer: Tokenizer,
    pub options: EncodeOptions,
    pub skip_special_tokens: bool,
    /// The tokenizer was loaded by name, and no fingerprint says which one is meant.
    pub is_unpinned: bool,
}

pub(crate) fn refused(error: wordpiece_arrow::Error) -> DataFusionError {
    plan_datafusion_err!("{error}")
}

pub(crate) fn check_name(function: &str, name: &str, known: &[&str]) -> Result<()> {
    if !known.contains(&name) {
        let known = known.join(", ");
        return plan_err!("{function} has no option {name:?}; its options are {known}");
    }
    Ok(())
}

/// Checks the names alone, which is all that is known when a call's type must be. So each extra
/// column is an option of its own. Gives those columns.
pub(crate) fn check_names(
    function: &str,
    own_options: &[&str],
    fields: &Fields,
) -> Result<Vec<Extra>> {
    let known = Vec::from_iter(own_options.iter().copied().chain(tokenizer_options()));
    let mut extras = Vec::new();
    for name in fields.iter().map(|field| field.name().as_str()) {
        if name == "with" && known.contains(&"word_ids") {
            return plan_err!(
                "{function} takes each extra column as an option, such as {{offset_mapping: true}}"
            );
        }
        check_name(function, name, &known)?;
        extras.extend(name.parse::<Extra>());
    }
    Ok(extras)
}

/// An option, with its value as text.
#[derive(Clone, Debug)]
pub(crate) struct StatedOption {
    pub name: String,
    pub value: String,
}

pub(crate) fn entries(literal: &StructArray) -> Result<Vec<StatedOption>> {
    let mut entries = Vec::new();
    for (field, column) in literal.fields().iter().zip(literal.columns()) {
        let name = field.name().clone();
        if column.logical_null_count() > 0 || column.data_type().is_nested() {
            return plan_err!("the option {name} must be a string, a number or a boolean");
        }
        let value = array_value_to_string(column, 0)?;
        entries.push(StatedOption { name, value });
    }
    Ok(entries)
}

/// The options that choose a tokenizer or change it.
pub(crate) fn tokenizer_options<'a>() -> impl Iterator<Item = &'a str> {
    let settings = TokenizerBuilder::NAMES
        .iter()
        .copied()
        .filter(|name| *name != "context_size");
    [TOKENIZER, FINGERPRINT].into_iter().chain(settings)
}

/// What a struct literal says, before its tokenizer is loaded.
struct Stated {
    options: EncodeOptions,
    settings: TokenizerBuilder,
    source: Option<String>,
    fingerprint: Option<String>,
    skip_special_tokens: bool,
}

impl Stated {
    fn set(mut self, name: &str, value: String) -> Result<Self> {
        if let Ok(extra) = name.parse::<Extra>() {
            if value != "true" {
                return plan_err!(
                    "the option {name} adds a column, so it must be true or left out"
                );
            }
            self.options = self.options.with(extra);
            return Ok(self);
        }
        match name {
            TOKENIZER => self.source = Some(value),
            FINGERPRINT => self.fingerprint = Some(value),
            SKIP_SPECIAL_TOKENS => match value.parse() {
                Ok(skip) => self.skip_special_tokens = skip,
                Err(_) => return plan_err!("{name} must be true or false"),
            },
            "padding" if matches!(value.parse(), Ok(Padding::Longest)) => {
                return plan_err!(
                    "padding to the longest row would depend on how rows are batched; use max_length or none"
                );
            }
            _ if EncodeOptions::NAMES.contains(&name) => {
                self.options = self.options.set(name, &value).map_err(refused)?;
            }
            _ => self.settings = self.settings.set(name, &value).map_err(refused)?,
        }
        Ok(self)
    }
}

impl CallOptions {
    pub fn new(tokenizer: Tokenizer, options: EncodeOptions) -> Self {
        Self {
            tokenizer,
            options,
            skip_special_tokens: true,
            is_unpinned: false,
        }
    }

    /// The names must have been checked.
    pub fn parse(
        literal: Option<&StructArray>,
        defaults: EncodeOptions,
        tokenizers: &Tokenizers,
    ) -> Result<Self> {
        Self::of_entries(
            literal.map_or(Ok(Vec::new()), entries)?,
            defaults,
            tokenizers,
        )
    }

    pub fn of_entries(
        entries: Vec<StatedOption>,
        defaults: EncodeOptions,
        tokenizers: &Tokenizers,
    ) -> Result<Self> {
        let mut stated = Stated {
            options: defaults,
            settings: Tokenizer::builder(),
            source: None,
            fingerprint: None,
            skip_special_tokens: true,
        };
        for StatedOption { name, value } in entries {
            stated = stated.set(&name, value)?;
        }
        let tokenizer = tokenizers.get(stated.source.as_deref(), stated.settings)?;
        if let Some(expected) = &stated.fingerprint
            && expected != tokenizer.fingerprint()
        {
            return plan_err!(
                "the tokenizer {:?} has the fingerprint {} here, not {expected:?}",
                tokenizer.name(),
                tokenizer.fingerprint()
            );
        }
        let is_loaded = stated
            .source
            .is_some_and(|source| !tokenizers.is_registered(&source));
        Ok(Self {
            skip_special_tokens: stated.skip_special_tokens,
            is_unpinned: is_loaded && stated.fingerprint.is_none(),
            ..Self::new(tokenizer, stated.options)
        })
    }

    /// The literal with the tokenizer's fingerprint added, so that every process that runs the plan
    /// must load the same tokenizer.
    pub fn pinned(&self, literal: &StructArray) -> Result<ScalarValue> {
        let fields = literal
            .fields()
            .iter()
            .cloned()
            .chain([Arc::new(Field::new(FINGERPRINT, DataType::Utf8, true))])
            .collect();
        let fingerprint: ArrayRef = Arc::new(StringArray::from(vec![self.tokenizer.fingerprint()]));
        let columns = literal
            .columns()
            .iter()
            .cloned()
            .chain([fingerprint])
            .collect();
        Ok(ScalarValue::Struct(Arc::new(StructArray::try_new(
            fields, columns, None,
        )?)))
    }
}
