//! The scalar functions: for each, its documentation, its options and its kernel.

use std::sync::Arc;

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::DataType;
use wordpiece_arrow::kernels::{self, Input};
use wordpiece_arrow::{EncodeOptions, Result};

use crate::options::{Call, SKIP_SPECIAL_TOKENS};

#[derive(Debug)]
pub(crate) struct Spec {
    /// Without `wordpiece_` or `tokenizer_`.
    pub name: &'static str,
    pub description: &'static str,
    /// Each with its description. All but the first are optional.
    pub arguments: &'static [(&'static str, &'static str)],
    pub example: &'static str,
    pub options: &'static [&'static [&'static str]],
    pub defaults: fn() -> EncodeOptions,
    pub kernel: fn(&Call, &[ArrayRef]) -> Result<ArrayRef>,
}

const TEXT: (&str, &str) = (
    "text",
    "A string, or a list of words that are already split.",
);
const PAIR: (&str, &str) = ("pair", "A second text.");
const LABELS: (&str, &str) = (
    "labels",
    "A list of integers, one for each word of the text.",
);

const SPECIAL_TOKENS: &[&str] = &["add_special_tokens", "split_special_tokens"];
const LENGTH: &[&str] = &[
    "context_size",
    "max_length",
    "truncation",
    "truncation_side",
    "whole_words",
    "padding",
    "padding_side",
    "pad_to_multiple_of",
];
const EXTRAS: &[&str] = &[
    "offset_mapping",
    "word_ids",
    "sequence_ids",
    "special_tokens_mask",
    "position_ids",
    "length",
];

/// After the text come its pair, its labels, or both. Labels are known by their type.
fn input(arguments: &[ArrayRef]) -> Input<'_> {
    let is_labels = |array: &ArrayRef| matches!(array.data_type(), DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) if item.data_type().is_integer());
    match arguments {
        [text, pair, labels] => Input::new(text).pair(pair).labels(labels),
        [text, labels] if is_labels(labels) => Input::new(text).labels(labels),
        [text, pair] => Input::new(text).pair(pair),
        _ => Input::new(&arguments[0]),
    }
}

/// For the functions that give no labels.
fn texts(arguments: &[ArrayRef]) -> Input<'_> {
    arguments[1..]
        .iter()
        .fold(Input::new(&arguments[0]), |input, pair| input.pair(pair))
}

pub(crate) static FUNCTIONS: [Spec; 9] = [
    Spec {
        name: "encode",
        description: "Encodes a text as a struct of input_ids, attention_mask and token_type_ids. It truncates to the context size and does not pad.",
        arguments: &[TEXT, PAIR, LABELS],
        example: "SELECT wordpiece_encode('A red fox', {context_size: 8, padding: 'max_length'})",
        options: &[LENGTH, SPECIAL_TOKENS, EXTRAS],
        defaults: EncodeOptions::new,
        kernel: |call, arguments| {
            Ok(Arc::new(kernels::encode(
                &call.tokenizer,
                input(arguments),
                &call.options,
            )?))
        },
    },
    Spec {
        name: "ids",
        description: "The input_ids of wordpiece_encode alone.",
        arguments: &[TEXT, PAIR],
        example: "SELECT wordpiece_ids('A red fox')",
        options: &[LENGTH, SPECIAL_TOKENS],
        defaults: EncodeOptions::new,
        kernel: |call, arguments| {
            Ok(Arc::new(kernels::ids(
                &call.tokenizer,
                texts(arguments),
                &call.options,
            )?))
        },
    },
    Spec {
        name: "count",
        description: "The number of tokens in the whole text, without special tokens, padding or truncation.",
        arguments: &[TEXT, PAIR],
        example: "SELECT wordpiece_count('Sunflowers bloom')",
        options: &[SPECIAL_TOKENS],
        defaults: EncodeOptions::text_only,
        kernel: |call, arguments| {
            Ok(Arc::new(kernels::count(
                &call.tokenizer,
                texts(arguments),
                &call.options,
            )?))
        },
    },
    Spec {
        name: "tokenize",
        description: "The subwords of the whole text, without special tokens unless asked.",
        arguments: &[TEXT, PAIR],
        example: "SELECT wordpiece_tokenize('Sunflowers bloom')",
        options: &[SPECIAL_TOKENS],
        defaults: EncodeOptions::text_only,
        kernel: |call, arguments| {
            Ok(Arc::new(kernels::tokenize(
                &call.tokenizer,
                texts(arguments),
                &call.options,
            )?))
        },
    },
    Spec {
        name: "words",
        description: "The words and punctuation marks of the text, with their case, without special tokens unless asked.",
        arguments: &[("text", "A string.")],
        example: "SELECT wordpiece_words('Sunflowers bloom!')",
        options: &[SPECIAL_TOKENS],
        defaults: EncodeOptions::text_only,
        kernel: |call, arguments| {
            Ok(Arc::new(kernels::words(
                &call.tokenizer,
                &arguments[0],
                &call.options,
            )?))
        },
    },
    Spec {
        name: "windows",
        description: "Cuts a text into windows of the context size: a list of structs of window_index, text, char_start, char_end and the fields of wordpiece_encode.",
        arguments: &[TEXT, PAIR, LABELS],
        example: "SELECT unnest(wordpiece_windows('one two three four five', {context_size: 5, overlap: 1}))",
        options: &[&["overlap"], LENGTH, SPECIAL_TOKENS, EXTRAS],
        defaults: EncodeOptions::new,
        kernel: |call, arguments| {
            Ok(Arc::new(kernels::windows(
                &call.tokenizer,
                input(arguments),
                &call.options,
            )?))
        },
    },
    Spec {
        name: "decode",
        description: "Joins ids back into text. It skips special tokens unless skip_special_tokens is false.",
        arguments: &[("ids", "A list of integers.")],
        example: "SELECT wordpiece_decode([101, 3103, 14156, 102])",
        options: &[&[SKIP_SPECIAL_TOKENS]],
        defaults: EncodeOptions::new,
        kernel: |call, arguments| {
            Ok(Arc::new(kernels::decode(
                &call.tokenizer,
                &arguments[0],
                call.skip_special_tokens,
            )?))
        },
    },
    Spec {
        name: "token_to_id",
        description: "The id of a token, or the ids of a list of tokens. A token outside the vocabulary gives NULL.",
        arguments: &[("token", "A string, or a list of strings.")],
        example: "SELECT wordpiece_token_to_id('[CLS]')",
        options: &[],
        defaults: EncodeOptions::new,
        kernel: |call, arguments| kernels::token_to_id(&call.tokenizer, &arguments[0]),
    },
    Spec {
        name: "id_to_token",
        description: "The token of an id, or the tokens of a list of ids. An id outside the vocabulary is an error.",
        arguments: &[("id", "An integer, or a list of integers.")],
        example: "SELECT wordpiece_id_to_token(101)",
        options: &[],
        defaults: EncodeOptions::new,
        kernel: |call, arguments| kernels::id_to_token(&call.tokenizer, &arguments[0]),
    },
];
