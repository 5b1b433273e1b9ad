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
pub(crate) const SKIP_SPECIAL_TOKENS: &str = "skip_special_tokens";

/// A call's options, parsed.
#[derive(Debug)]
pub(crate) struct Call {
    pub tokenizer: Tokenizer,
    pub options: EncodeOptions,
    pub skip_special_tokens: bool,
    /// The tokenizer was loaded by name, and no fingerprint says which one is meant.
    pub is_unpinned: bool,
}

fn refused(error: wordpiece_arrow::Error) -> DataFusionError {
    plan_datafusion_err!("{error}")
}

/// Checks the names alone, which is all that is known when a call's type must be. So each extra
/// column is an option of its own, and these are added to `options`.
pub(crate) fn check_names(
    function: &str,
    own: &[&[&str]],
    fields: &Fields,
    options: EncodeOptions,
) -> Result<EncodeOptions> {
    let settings = TokenizerBuilder::NAMES
        .iter()
        .copied()
        .filter(|name| *name != "context_size");
    let known: Vec<&str> = [TOKENIZER, FINGERPRINT]
        .into_iter()
        .chain(own.concat())
        .chain(settings)
        .collect();
    fields.iter().map(|field| field.name()).try_fold(options, |options, name| match name.as_str() {
        name if known.contains(&name) => Ok(name.parse::<Extra>().into_iter().fold(options, EncodeOptions::with)),
        "with" if known.contains(&"word_ids") => {
            plan_err!("{function} takes each extra column as an option, such as {{offset_mapping: true}}")
        }
        _ => plan_err!("{function} has no option {name:?}; its options are {}", known.join(", ")),
    })
}

impl Call {
    /// The names must have been checked.
    pub fn parse(
        literal: Option<&StructArray>,
        mut options: EncodeOptions,
        tokenizers: &Tokenizers,
    ) -> Result<Self> {
        let (mut settings, mut source, mut fingerprint, mut skip_special_tokens) =
            (Tokenizer::builder(), None, None, true);
        for (field, column) in literal
            .into_iter()
            .flat_map(|literal| literal.fields().iter().zip(literal.columns()))
        {
            let (name, value) = (field.name().as_str(), array_value_to_string(column, 0)?);
            if column.logical_null_count() > 0 || column.data_type().is_nested() {
                return plan_err!("the option {name} must be a string, a number or a boolean");
            }
            match (name, name.parse::<Extra>()) {
                (_, Ok(extra)) if value == "true" => options = options.with(extra),
                (_, Ok(_)) => {
                    return plan_err!(
                        "the option {name} adds a column, so it must be true or left out"
                    );
                }
                (TOKENIZER, _) => source = Some(value),
                (FINGERPRINT, _) => fingerprint = Some(value),
                (SKIP_SPECIAL_TOKENS, _) => {
                    skip_special_tokens = value
                        .parse()
                        .map_err(|_| plan_datafusion_err!("{name} must be true or false"))?
                }
                ("padding", _)
                    if value
                        .parse()
                        .is_ok_and(|padding: Padding| padding == Padding::Longest) =>
                {
                    return plan_err!(
                        "padding to the longest row would depend on how rows are batched; use max_length or none"
                    );
                }
                _ if EncodeOptions::NAMES.contains(&name) => {
                    options = options.set(name, &value).map_err(refused)?
                }
                _ => settings = settings.set(name, &value).map_err(refused)?,
            }
        }
        let tokenizer = tokenizers.get(source.as_deref(), settings)?;
        if let Some(expected) = fingerprint
            .as_ref()
            .filter(|expected| *expected != tokenizer.fingerprint())
        {
            return plan_err!(
                "the tokenizer {:?} has the fingerprint {} here, not {expected:?}",
                tokenizer.name(),
                tokenizer.fingerprint()
            );
        }
        let is_unpinned = fingerprint.is_none()
            && source.is_some_and(|source| !tokenizers.is_registered(&source));
        Ok(Self {
            tokenizer,
            options,
            skip_special_tokens,
            is_unpinned,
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
