//! How texts become rows: truncation, padding, windows and extra columns.

use serde::{Deserialize, Serialize};

use super::choice::{choice, parse_bool, parse_count, unknown_option};
use crate::error::Result;

choice! {
    /// The length to which rows are padded.
    #[derive(Default)]
    pub enum Padding for "padding" {
        /// Rows keep their own length.
        #[default]
        None = "none",
        /// To the context size.
        MaxLength = "max_length",
        /// To the longest row of the call.
        Longest = "longest",
    }
}

choice! {
    /// Which text loses tokens when a row exceeds the context size.
    #[derive(Default)]
    pub enum Truncation for "truncation" {
        /// The longer text of a pair first.
        #[default]
        LongestFirst = "longest_first",
        /// The first text alone.
        OnlyFirst = "only_first",
        /// The second text alone.
        OnlySecond = "only_second",
        /// Neither: long rows stay whole.
        None = "none",
    }
}

choice! {
    /// An end of a row.
    #[derive(Default)]
    pub enum Side for "a side" {
        /// The end.
        #[default]
        Right = "right",
        /// The start.
        Left = "left",
    }
}

choice! {
    /// What `offset_mapping` counts.
    #[derive(Default)]
    pub enum OffsetUnit for "offset_unit" {
        /// Unicode code points, as Python and SQL index text.
        #[default]
        CodePoints = "code_points",
        /// UTF-8 bytes, as Rust indexes text.
        Bytes = "bytes",
    }
}

choice! {
    /// A column beyond `input_ids`, `attention_mask` and `token_type_ids`.
    pub enum Extra for "an extra column" {
        /// Each token's `[start, end]` in its text; `[0, 0]` at special tokens and padding.
        OffsetMapping = "offset_mapping",
        /// Each token's word; null at special tokens and padding.
        WordIds = "word_ids",
        /// 0 in the first text and 1 in the second; null at special tokens and padding.
        SequenceIds = "sequence_ids",
        /// 1 at the template's special tokens and at padding.
        SpecialTokensMask = "special_tokens_mask",
        /// Each token's position, from the model's [first](crate::Tokenizer::first_position) in each document.
        PositionIds = "position_ids",
        /// The row's tokens, without padding.
        Length = "length",
        /// The input file's path or URL. The runner alone knows it.
        SourceFile = "source_file",
        /// The row's index in its input, from 0.
        SourceRow = "source_row",
    }
}

/// The options that a model's files may set, for calls that do not.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct RowDefaults {
    pub padding_side: Side,
    pub truncation_side: Side,
    pub split_special_tokens: bool,
}

impl RowDefaults {
    /// What holds for a call with these options.
    pub fn under(self, options: &EncodeOptions) -> Self {
        Self {
            padding_side: options.padding_side.unwrap_or(self.padding_side),
            truncation_side: options.truncation_side.unwrap_or(self.truncation_side),
            split_special_tokens: options
                .split_special_tokens
                .unwrap_or(self.split_special_tokens),
        }
    }
}

/// The options of encoding. By default rows get special tokens, are truncated to the tokenizer's
/// context size, and are not padded.
///
/// ```
/// use wordpiece_arrow::{EncodeOptions, Padding};
///
/// let typed = EncodeOptions::new().context_size(128).padding(Padding::MaxLength);
/// let named = EncodeOptions::new().set("context_size", "128")?.set("padding", "max-length")?;
/// assert_eq!(typed, named);
/// # Ok::<(), wordpiece_arrow::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct EncodeOptions {
    pub(crate) context_size: Option<usize>,
    /// Unset, it is the caller's default: none, but `max_length` in a job.
    pub(crate) padding: Option<Padding>,
    pub(crate) pad_to_multiple_of: Option<usize>,
    /// This and the next two options that can be unset are then the tokenizer's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) padding_side: Option<Side>,
    pub(crate) truncation: Truncation,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) truncation_side: Option<Side>,
    pub(crate) overlap: Option<usize>,
    pub(crate) whole_words: bool,
    pub(crate) add_special_tokens: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) split_special_tokens: Option<bool>,
    #[serde(rename = "with")]
    pub(crate) extras: Vec<Extra>,
    pub(crate) offset_unit: OffsetUnit,
}

impl Default for EncodeOptions {
    fn default() -> Self {
        Self {
            context_size: None,
            padding: None,
            pad_to_multiple_of: None,
            padding_side: None,
            truncation: Truncation::LongestFirst,
            truncation_side: None,
            overlap: None,
            whole_words: false,
            add_special_tokens: true,
            split_special_tokens: None,
            extras: Vec::new(),
            offset_unit: OffsetUnit::CodePoints,
        }
    }
}

impl EncodeOptions {
    /// The names that [`set`](Self::set) takes.
    pub const NAMES: &[&str] = &[
        "context_size",
        "max_length",
        "padding",
        "pad_to_multiple_of",
        "padding_side",
        "truncation",
        "truncation_side",
        "overlap",
        "whole_words",
        "add_special_tokens",
        "split_special_tokens",
        "with",
        "offset_unit",
    ];

    /// The default options.
    pub fn new() -> Self {
        Self::default()
    }

    /// Options for the text's own tokens, all of them: no special tokens and no truncation.
    pub fn text_only() -> Self {
        Self::new()
            .add_special_tokens(false)
            .truncation(Truncation::None)
    }

    /// The longest row, special tokens included. The default is the tokenizer's.
    pub fn context_size(mut self, tokens: usize) -> Self {
        self.context_size = Some(tokens);
        self
    }

    /// The length to pad to.
    pub fn padding(mut self, padding: Padding) -> Self {
        self.padding = Some(padding);
        self
    }

    /// Rounds each row's padded length up to a multiple, which must divide the context size.
    pub fn pad_to_multiple_of(mut self, tokens: usize) -> Self {
        self.pad_to_multiple_of = Some(tokens);
        self
    }

    /// Where padding goes. The default is the tokenizer's.
    pub fn padding_side(mut self, side: Side) -> Self {
        self.padding_side = Some(side);
        self
    }

    /// Which text to shorten.
    pub fn truncation(mut self, truncation: Truncation) -> Self {
        self.truncation = truncation;
        self
    }

    /// Which end of a long text is cut off. The default is the tokenizer's.
    pub fn truncation_side(mut self, side: Side) -> Self {
        self.truncation_side = Some(side);
        self
    }

    /// Makes a long text several windows that share this many tokens. Hugging Face calls it stride.
    pub fn overlap(mut self, tokens: usize) -> Self {
        self.overlap = Some(tokens);
        self
    }

    /// Cuts only between words, unless one word fills a window. The overlap is then an upper bound.
    pub fn whole_words(mut self, yes: bool) -> Self {
        self.whole_words = yes;
        self
    }

    /// Whether rows get the template's tokens, such as `[CLS]` and `[SEP]`.
    pub fn add_special_tokens(mut self, yes: bool) -> Self {
        self.add_special_tokens = yes;
        self
    }

    /// Treats a special token written in the text, such as `[SEP]`, as plain text. The default is the
    /// tokenizer's.
    pub fn split_special_tokens(mut self, yes: bool) -> Self {
        self.split_special_tokens = Some(yes);
        self
    }

    /// Asks for one more column. Columns come in the order asked.
    pub fn with(mut self, extra: Extra) -> Self {
        if !self.wants(extra) {
            self.extras.push(extra);
        }
        self
    }

    /// What offsets count.
    pub fn offset_unit(mut self, unit: OffsetUnit) -> Self {
        self.offset_unit = unit;
        self
    }

    /// Sets an option by name, from its text. `with` takes names separated by commas.
    pub fn set(self, name: &str, value: &str) -> Result<Self> {
        Ok(match name {
            "context_size" | "max_length" => self.context_size(parse_count(name, value)?),
            "padding" => self.padding(value.parse()?),
            "pad_to_multiple_of" => self.pad_to_multiple_of(parse_count(name, value)?),
            "padding_side" => self.padding_side(value.parse()?),
            "truncation" => self.truncation(value.parse()?),
            "truncation_side" => self.truncation_side(value.parse()?),
            "overlap" => self.overlap(parse_count(name, value)?),
            "whole_words" => self.whole_words(parse_bool(name, value)?),
            "add_special_tokens" => self.add_special_tokens(parse_bool(name, value)?),
            "split_special_tokens" => self.split_special_tokens(parse_bool(name, value)?),
            "with" => {
                let mut names = value.split(',').filter(|name| !name.is_empty());
                names.try_fold(self, |options, name| {
                    name.parse().map(|extra| options.with(extra))
                })?
            }
            "offset_unit" => self.offset_unit(value.parse()?),
            _ => return Err(unknown_option(name, Self::NAMES)),
        })
    }

    pub(crate) fn wants(&self, extra: Extra) -> bool {
        self.extras.contains(&extra)
    }
}
