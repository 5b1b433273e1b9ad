//! How input files are read.

use serde::{Deserialize, Serialize};

pub use super::formats::InputFormat;
use crate::error::{Error, Result};
use crate::options::Decides::Reading;
use crate::options::{Flag, choice, options};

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
        /// Each item gets a row of its own, in which the other columns are repeated.
        Rows = "rows",
    }
}

impl OnBadRow {
    /// Passes the error of a row that is to be skipped, and fails with any other.
    pub(crate) fn judge(self, error: Error) -> Result<Error> {
        match self {
            _ if !error.is_bad_row() => Err(error),
            Self::Skip => Ok(error),
            Self::Fail => Err(error.advising("⟦on_bad_row=skip⟧ leaves such rows out")),
        }
    }
}

pub(super) const DEFAULT_COLUMN: &str = "text";

options! {
    /// Which column holds the text, and how to read files whose form cannot be detected.
    #[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
    #[serde(default)]
    pub struct InputOptions, built by InputOptions {
        /// The column of the text, or a path to it such as `doc.text`. A list of strings means words that are
        /// already split.
        column: String = DEFAULT_COLUMN.into() => placeholder("NAME");
        /// Makes the text of several columns, as in `{title} {body}`. A plain brace is written twice.
        template: Option<String> => flag(Flag::WithEscapes);
        /// The format of every file. The default goes by each file's name and first bytes.
        input_format: Option<InputFormat> => decides(Reading), placeholder("FORMAT");
        /// The name of the sheet to read in a workbook. The default is the first that is not hidden.
        sheet: Option<String> => decides(Reading), placeholder("NAME");
        /// The encoding of text files without a byte-order mark, such as `windows-1252`. The default is UTF-8.
        encoding: Option<String> => decides(Reading), placeholder("LABEL");
        /// The ASCII character between fields. The default is to detect it.
        delimiter: Option<char> => decides(Reading);
        /// Whether a field that opens with a quote is quoted. The default is true in CSV, and is detected in TSV.
        quoting: Option<bool> => decides(Reading), flag(Flag::SpacedSwitch);
        /// The ASCII character that escapes a quote within a quoted field: a backslash in Spark's files, and a
        /// quote in most others. The default is to detect which.
        escape: Option<char> => decides(Reading);
        /// What ends a line. The default is any line end, but plain text that has both LF and a lone CR is refused.
        line_ends: Option<LineEnds> => decides(Reading);
        /// Which field of a CoNLL line is the word, counted from 1. The default is the first.
        word_field: Option<usize> => decides(Reading);
        /// Which field of a CoNLL line is the tag, counted from 1. The default is the last.
        tag_field: Option<usize> => decides(Reading);
        /// What a list of strings in a text column stands for: the words of one text, even if some have spaces, a
        /// row for each item, or a text such as `['a', 'b']` that is encoded as it is written.
        lists: Option<ListMeaning> => decides(Reading), placeholder("MEANING");
        /// Makes each blank line a row, so that rows stay in step with another file.
        keep_blank_lines: bool;
        /// Whether CSV files, TSV files and sheets name their columns. If not, those are `column0`, `column1` and so on.
        header: bool = true => decides(Reading),
            flag(Flag::Opposite("no-header", "The files have no header, so their columns are column0, column1 and so on."));
        /// Keeps every column of a text file as text, where its type would be inferred from the first rows.
        all_varchar: bool;
        /// What becomes of a row that cannot be read or encoded.
        on_bad_row: OnBadRow => decides(Reading), placeholder("ACTION");
    }
}

impl InputOptions {
    /// Reads the column `text`, and detects the rest.
    pub fn new() -> Self {
        Self::default()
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
