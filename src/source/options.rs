//! How input files are read.

use serde::{Deserialize, Serialize};

use crate::error::{Error, ErrorKind, Result};
use crate::options::{choice, parse_bool, parse_count, unknown_option};

choice! {
    /// The format of an input file. The text formats may be compressed with gzip, zstd, xz or bzip2.
    pub enum InputFormat for "input_format" {
        /// Apache Parquet.
        Parquet = "parquet",
        /// The same as [`Json`](Self::Json).
        Jsonl = "jsonl",
        /// Fields between commas, or another delimiter.
        Csv = "csv",
        /// Fields between tabs.
        Tsv = "tsv",
        /// A text a line, in the column `text`.
        Text = "text",
        /// A JSON object a line, or one array of objects.
        Json = "json",
        /// An Arrow IPC file or stream.
        Arrow = "arrow",
        /// A word and its tags a line, and a blank line after each sentence. The columns are `tokens` and `tags`.
        Conll = "conll",
        /// SQuAD's JSON. The columns are `id`, `title`, `context`, `question` and `answers`.
        Squad = "squad",
    }
}

impl InputFormat {
    /// Whether it is JSON, or is converted to that.
    pub(super) fn is_json(self) -> bool {
        matches!(self, Self::Json | Self::Jsonl | Self::Conll | Self::Squad)
    }

    pub(super) fn is_delimited(self) -> bool {
        matches!(self, Self::Csv | Self::Tsv)
    }
}

choice! {
    /// What ends a line of a text file.
    #[derive(Default)]
    pub enum LineEnds for "line_ends" {
        /// LF, CRLF and CR, which may be mixed.
        #[default]
        Any = "any",
        /// LF and CRLF. Any other CR is text.
        Lf = "lf",
        /// CR. An LF is text.
        Cr = "cr",
    }
}

choice! {
    /// What becomes of a row that cannot be read or encoded.
    #[derive(Default)]
    pub enum OnBadRow for "on_bad_row" {
        /// The job stops and names the row.
        #[default]
        Fail = "fail",
        /// The row is left out, counted and recorded.
        Skip = "skip",
    }
}

choice! {
    /// What a list of strings in a text column stands for.
    pub enum ListMeaning for "lists" {
        /// The words of one text, even if some have spaces in them.
        Words = "words",
        /// A text such as `['a', 'b']` is no list, and is encoded as it is written.
        Text = "text",
    }
}

impl OnBadRow {
    /// Passes the error of a row that is to be skipped, and fails with any other.
    pub(crate) fn judge(self, error: Error) -> Result<Error> {
        match (error.kind(), self) {
            (ErrorKind::Data, Self::Skip) => Ok(error),
            (ErrorKind::Data, Self::Fail) => {
                Err(error.advising("⟦on_bad_row=skip⟧ leaves such rows out"))
            }
            _ => Err(error),
        }
    }
}

/// Which column holds the text, and how to read files whose form cannot be detected.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct InputOptions {
    pub(crate) column: String,
    pub(crate) input_format: Option<InputFormat>,
    pub(crate) encoding: Option<String>,
    pub(crate) delimiter: Option<char>,
    pub(crate) quoting: Option<bool>,
    pub(crate) header: bool,
    pub(crate) all_varchar: bool,
    pub(crate) on_bad_row: OnBadRow,
    pub(crate) template: Option<String>,
    pub(crate) escape: Option<char>,
    pub(crate) line_ends: Option<LineEnds>,
    pub(crate) keep_blank_lines: bool,
    pub(crate) word_field: Option<usize>,
    pub(crate) tag_field: Option<usize>,
    pub(crate) lists: Option<ListMeaning>,
}

impl Default for InputOptions {
    fn default() -> Self {
        Self {
            column: DEFAULT_COLUMN.into(),
            input_format: None,
            encoding: None,
            delimiter: None,
            quoting: None,
            header: true,
            all_varchar: false,
            on_bad_row: OnBadRow::Fail,
            template: None,
            escape: None,
            line_ends: None,
            keep_blank_lines: false,
            word_field: None,
            tag_field: None,
            lists: None,
        }
    }
}

pub(super) const DEFAULT_COLUMN: &str = "text";

impl InputOptions {
    /// The names that [`set`](Self::set) takes.
    pub const NAMES: &[&str] = &[
        "column",
        "input_format",
        "encoding",
        "delimiter",
        "quoting",
        "header",
        "all_varchar",
        "on_bad_row",
        "template",
        "escape",
        "line_ends",
        "keep_blank_lines",
        "word_field",
        "tag_field",
        "lists",
    ];

    /// Reads the column `text`, and detects the rest.
    pub fn new() -> Self {
        Self::default()
    }

    /// The column of the text, or a path to it such as `doc.text`. Without a header, columns are `column0`,
    /// `column1` and so on.
    pub fn column(mut self, name: impl Into<String>) -> Self {
        self.column = name.into();
        self
    }

    /// Makes the text of several columns, as in `{title} {body}`. A plain brace is written twice.
    pub fn template(mut self, template: impl Into<String>) -> Self {
        self.template = Some(template.into());
        self
    }

    /// The ASCII character that escapes a quote within a quoted field: a backslash in Spark's files, and a
    /// quote in most others. The default is to detect which.
    pub fn escape(mut self, escape: char) -> Self {
        self.escape = Some(escape);
        self
    }

    /// What ends a line. The default is any line end, but plain text that has both LF and a lone CR is refused.
    pub fn line_ends(mut self, line_ends: LineEnds) -> Self {
        self.line_ends = Some(line_ends);
        self
    }

    /// Makes each blank line a row, so that rows stay in step with another file.
    pub fn keep_blank_lines(mut self, yes: bool) -> Self {
        self.keep_blank_lines = yes;
        self
    }

    /// Which field of a CoNLL line is the word, counted from 1. The default is the first.
    pub fn word_field(mut self, number: usize) -> Self {
        self.word_field = Some(number);
        self
    }

    /// Which field of a CoNLL line is the tag, counted from 1. The default is the last.
    pub fn tag_field(mut self, number: usize) -> Self {
        self.tag_field = Some(number);
        self
    }

    /// What a list of strings in a text column stands for.
    pub fn lists(mut self, meaning: ListMeaning) -> Self {
        self.lists = Some(meaning);
        self
    }

    /// The format of every file, whatever its name.
    pub fn input_format(mut self, format: InputFormat) -> Self {
        self.input_format = Some(format);
        self
    }

    /// The encoding of text files without a byte-order mark, by a label such as `windows-1252`.
    pub fn encoding(mut self, label: impl Into<String>) -> Self {
        self.encoding = Some(label.into());
        self
    }

    /// The ASCII character between fields.
    pub fn delimiter(mut self, delimiter: char) -> Self {
        self.delimiter = Some(delimiter);
        self
    }

    /// Whether a field that opens with `"` is quoted.
    pub fn quoting(mut self, yes: bool) -> Self {
        self.quoting = Some(yes);
        self
    }

    /// Whether CSV and TSV files name their columns.
    pub fn header(mut self, yes: bool) -> Self {
        self.header = yes;
        self
    }

    /// Keeps every column of a text file as text, where its type would be inferred from the first rows.
    pub fn all_varchar(mut self, yes: bool) -> Self {
        self.all_varchar = yes;
        self
    }

    /// What becomes of a bad row.
    pub fn on_bad_row(mut self, action: OnBadRow) -> Self {
        self.on_bad_row = action;
        self
    }

    /// Sets an option by name, from its text.
    pub fn set(self, name: &str, value: &str) -> Result<Self> {
        Ok(match name {
            "column" => self.column(value),
            "input_format" => self.input_format(value.parse()?),
            "encoding" => self.encoding(value),
            "delimiter" => self.delimiter(parse_delimiter(value)?),
            "quoting" => self.quoting(parse_bool(name, value)?),
            "header" => self.header(parse_bool(name, value)?),
            "all_varchar" => self.all_varchar(parse_bool(name, value)?),
            "on_bad_row" => self.on_bad_row(value.parse()?),
            "template" => self.template(value),
            "escape" => self.escape(value.parse().map_err(|_| bad_escape(value))?),
            "line_ends" => self.line_ends(value.parse()?),
            "keep_blank_lines" => self.keep_blank_lines(parse_bool(name, value)?),
            "word_field" => self.word_field(parse_count(name, value)?),
            "tag_field" => self.tag_field(parse_count(name, value)?),
            "lists" => self.lists(value.parse()?),
            _ => return Err(unknown_option(name, Self::NAMES)),
        })
    }

    pub(crate) fn check(&self) -> Result<()> {
        if self.template.is_some() && self.column != DEFAULT_COLUMN {
            return Err(Error::usage(
                "⟦template⟧ and ⟦column⟧ both say where the text is; give one",
            ));
        }
        if [self.word_field, self.tag_field].contains(&Some(0)) {
            return Err(Error::usage("⟦word_field⟧ and ⟦tag_field⟧ count from 1"));
        }
        let is_usable =
            |escape: &char| escape.is_ascii_punctuation() && Some(*escape) != self.delimiter;
        if let Some(escape) = self.escape.filter(|escape| !is_usable(escape)) {
            return Err(bad_escape(&escape.to_string()));
        }
        match self.delimiter {
            Some(delimiter) if !delimiter.is_ascii() || "\"\r\n".contains(delimiter) => {
                Err(bad_delimiter(&delimiter.to_string()))
            }
            _ => self.text_encoding().map(drop),
        }
    }

    pub(super) fn text_encoding(&self) -> Result<Option<&'static encoding_rs::Encoding>> {
        let find = |label: &String| {
            // Python's spellings, such as latin-1 and utf_8_sig, are not all in the WHATWG's list.
            let dashed = label
                .to_ascii_lowercase()
                .replace('_', "-")
                .replace("-sig", "");
            let spellings = [label.clone(), dashed.replace('-', ""), dashed];
            let found = spellings.iter().find_map(|label| {
                encoding_rs::Encoding::for_label_no_replacement(label.as_bytes())
            });
            found.ok_or_else(|| {
                Error::usage(format!(
                    "{label:?} is not a known encoding; try utf-8, utf-16le, windows-1252, shift_jis or gbk"
                ))
            })
        };
        self.encoding.as_ref().map(find).transpose()
    }
}

fn bad_escape(text: &str) -> Error {
    Error::usage(format!(
        "⟦escape⟧ must be one ASCII punctuation mark other than the delimiter, not {text:?}"
    ))
}

fn bad_delimiter(text: &str) -> Error {
    Error::usage(format!(
        "the delimiter must be one ASCII character other than a quote or a line end, or \\t, not {text:?}"
    ))
}

pub(crate) fn parse_delimiter(text: &str) -> Result<char> {
    if matches!(text, "\\t" | "tab") {
        Ok('\t')
    } else {
        text.parse().map_err(|_| bad_delimiter(text))
    }
}
