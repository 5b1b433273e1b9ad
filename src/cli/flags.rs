//! Flags that several commands share, and the settings that they become.

use std::ops::Not;

use clap::Args;

use super::display::warn;
use crate::error::{Error, Result};
use crate::source::{InputFormat, InputOptions, LineEnds, ListMeaning, OnBadRow, parse_delimiter};
use crate::{EncodeOptions, Side, Tokenizer, TokenizerBuilder, Truncation};

/// Applies a builder's method if the flag was given.
pub(super) fn given<B, T>(builder: B, flag: Option<T>, set: impl FnOnce(B, T) -> B) -> B {
    match flag {
        Some(value) => set(builder, value),
        None => builder,
    }
}

#[derive(Args, Debug)]
#[command(next_help_heading = "Tokenizer")]
pub(super) struct TokenizerFlags {
    /// A hub id, a model's or a run's folder, a tokenizer.json, a vocab.txt or a URL [default: bert-base-uncased, embedded]
    #[arg(long, short = 't', value_name = "ID_OR_PATH")]
    pub tokenizer: Option<String>,
    /// Lower-case the text [default: as the tokenizer says]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, default_missing_value = "true")]
    ignore_case: Option<bool>,
    /// Reduce accented letters to their base [default: as the tokenizer says, else as --ignore-case]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, default_missing_value = "true")]
    strip_accents: Option<bool>,
    /// Encode each text, and each split word, as if a space stood before it [default: as the tokenizer says; true for split words under a byte-level model]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    add_prefix_space: Option<bool>,
    /// The token that pads rows
    #[arg(long, value_name = "TOKEN")]
    pad_token: Option<String>,
    /// The token that opens a row
    #[arg(long, value_name = "TOKEN")]
    start_token: Option<String>,
    /// The token of a word that the vocabulary cannot spell
    #[arg(long, value_name = "TOKEN")]
    unknown_token: Option<String>,
    /// The token that closes each text
    #[arg(long, value_name = "TOKEN")]
    separator_token: Option<String>,
    /// The token that the data loader masks with
    #[arg(long, value_name = "TOKEN")]
    mask_token: Option<String>,
}

impl TokenizerFlags {
    pub fn load(&self) -> Result<Tokenizer> {
        self.load_or(None)
    }

    /// `fallback` is the source if no flag names one.
    pub fn load_or(&self, fallback: Option<&String>) -> Result<Tokenizer> {
        let mut builder = given(
            Tokenizer::builder(),
            self.ignore_case,
            TokenizerBuilder::ignore_case,
        );
        builder = given(builder, self.strip_accents, TokenizerBuilder::strip_accents);
        builder = given(
            builder,
            self.add_prefix_space,
            TokenizerBuilder::add_prefix_space,
        );
        builder = given(
            builder,
            self.pad_token.as_ref(),
            TokenizerBuilder::pad_token,
        );
        builder = given(
            builder,
            self.start_token.as_ref(),
            TokenizerBuilder::start_token,
        );
        builder = given(
            builder,
            self.unknown_token.as_ref(),
            TokenizerBuilder::unknown_token,
        );
        builder = given(
            builder,
            self.separator_token.as_ref(),
            TokenizerBuilder::separator_token,
        );
        builder = given(
            builder,
            self.mask_token.as_ref(),
            TokenizerBuilder::mask_token,
        );
        let tokenizer = self
            .tokenizer
            .as_ref()
            .or(fallback)
            .map_or_else(|| builder.build_default(), |source| builder.load(source))?;
        warn(tokenizer.warnings());
        Ok(tokenizer)
    }
}

#[derive(Args, Debug)]
#[command(next_help_heading = "Rows")]
pub(super) struct RowFlags {
    /// The longest row, special tokens included [default: the model's, else 512]
    #[arg(long, visible_alias = "max-length", value_name = "N")]
    pub context_size: Option<usize>,
    /// Which text to shorten: longest-first, only-first, only-second or none [default: longest-first]
    #[arg(long, value_name = "HOW")]
    truncation: Option<Truncation>,
    /// Which end of a long text is cut off: right or left [default: as the tokenizer says, else right]
    #[arg(long, value_name = "SIDE")]
    truncation_side: Option<Side>,
    /// Make a long text several windows that share N tokens (Hugging Face's stride)
    #[arg(long, value_name = "N")]
    pub overlap: Option<usize>,
    /// Cut only between words
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    whole_words: Option<bool>,
    /// Leave out special tokens, such as [CLS] and [SEP]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    no_special_tokens: Option<bool>,
    /// Treat a special token written in the text as plain text [default: as the tokenizer says]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    split_special_tokens: Option<bool>,
}

impl RowFlags {
    /// Changes what the flags state, and nothing else.
    pub fn apply(&self, mut options: EncodeOptions) -> EncodeOptions {
        options = given(options, self.truncation, EncodeOptions::truncation);
        options = given(options, self.whole_words, EncodeOptions::whole_words);
        options = given(
            options,
            self.no_special_tokens.map(Not::not),
            EncodeOptions::add_special_tokens,
        );
        options = given(options, self.context_size, EncodeOptions::context_size);
        options = given(
            options,
            self.truncation_side,
            EncodeOptions::truncation_side,
        );
        options = given(
            options,
            self.split_special_tokens,
            EncodeOptions::split_special_tokens,
        );
        given(options, self.overlap, EncodeOptions::overlap)
    }
}

#[derive(Args, Debug)]
#[command(next_help_heading = "Input")]
pub(super) struct InputFlags {
    /// The column of the text, or a path such as doc.text; a list of strings means words that are already split; only encode lets the flag repeat [default: text]
    #[arg(long, value_name = "NAME")]
    pub column: Vec<String>,
    /// Make the text of several columns, as in '{title} {body}'; \n and \t are a line end and a tab
    #[arg(long, value_name = "TEXT", conflicts_with = "column")]
    template: Option<String>,
    /// parquet, arrow, json, csv, tsv, text, conll or squad [default: by each file's name and first bytes]
    #[arg(long, value_name = "FORMAT")]
    input_format: Option<InputFormat>,
    /// The encoding of text files, such as windows-1252 [default: by the byte-order mark, else UTF-8]
    #[arg(long)]
    encoding: Option<String>,
    /// The character between fields [default: detected]
    #[arg(long, value_name = "C", value_parser = parse_delimiter)]
    delimiter: Option<char>,
    /// Whether a field that opens with a quote is quoted [default: true in CSV, detected in TSV]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, default_missing_value = "true")]
    quoting: Option<bool>,
    /// What escapes a quote in a quoted field: '\' in Spark's files, '"' in most others [default: detected]
    #[arg(long, value_name = "C")]
    escape: Option<char>,
    /// What ends a line: any, or only lf or cr [default: any, if the file leaves no doubt]
    #[arg(long, value_name = "KIND")]
    line_ends: Option<LineEnds>,
    /// Which field of a CoNLL line is the word, counted from 1 [default: the first]
    #[arg(long, value_name = "N")]
    word_field: Option<usize>,
    /// Which field of a CoNLL line is the tag, counted from 1 [default: the last]
    #[arg(long, value_name = "N")]
    tag_field: Option<usize>,
    /// words takes a list for the words of one text, even if some have spaces; text encodes a text such as ['a', 'b'] as it is written
    #[arg(long, value_name = "MEANING")]
    lists: Option<ListMeaning>,
    /// Make each blank line a row
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    keep_blank_lines: Option<bool>,
    /// The files have no header; their columns are column0, column1 and so on
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    no_header: Option<bool>,
    /// Keep the columns of text files as text, without inferring their types
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    all_varchar: Option<bool>,
    /// What a row that cannot be read or encoded does: fail or skip [default: fail]
    #[arg(long, value_name = "ACTION")]
    on_bad_row: Option<OnBadRow>,
}

/// A shell passes `\n` on as two characters.
fn unescape(text: &str) -> String {
    let between_backslashes = text
        .split(r"\\")
        .map(|part| part.replace(r"\n", "\n").replace(r"\t", "\t"));
    Vec::from_iter(between_backslashes).join(r"\")
}

impl InputFlags {
    /// For a command that reads one text a row.
    pub fn options_of_one_text(&self) -> Result<InputOptions> {
        if self.column.len() > 1 {
            return Err(Error::usage(
                "this command reads one ⟦column⟧; join several with ⟦template⟧",
            ));
        }
        Ok(given(
            self.apply(InputOptions::new()),
            self.column.first(),
            InputOptions::column,
        ))
    }

    /// Changes what the flags state, but for the columns.
    pub fn apply(&self, mut options: InputOptions) -> InputOptions {
        options = given(options, self.no_header.map(Not::not), InputOptions::header);
        options = given(options, self.all_varchar, InputOptions::all_varchar);
        options = given(
            options,
            self.keep_blank_lines,
            InputOptions::keep_blank_lines,
        );
        options = given(options, self.line_ends, InputOptions::line_ends);
        options = given(options, self.on_bad_row, InputOptions::on_bad_row);
        options = given(options, self.word_field, InputOptions::word_field);
        options = given(options, self.tag_field, InputOptions::tag_field);
        options = given(options, self.lists, InputOptions::lists);
        options = given(
            options,
            self.template.as_deref().map(unescape),
            InputOptions::template,
        );
        options = given(options, self.escape, InputOptions::escape);
        options = given(options, self.input_format, InputOptions::input_format);
        options = given(options, self.encoding.as_ref(), InputOptions::encoding);
        options = given(options, self.delimiter, InputOptions::delimiter);
        given(options, self.quoting, InputOptions::quoting)
    }
}
