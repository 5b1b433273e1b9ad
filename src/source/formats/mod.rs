//! The formats of input files. `docs/design.md` shows how to add one.

mod arrow;
mod conll;
mod csv;
mod excel;
mod json;
mod parquet;
mod plain;
mod squad;
mod zip;

pub(super) use self::arrow::open_record_batches;
use super::archive::ZIP_MAGIC;
use super::format::Format;
use crate::options::choice;

/// An entry reads `Variant = "name", opener, [extensions], [magic bytes];`.
macro_rules! formats {
    ($($(#[$doc:meta])* $variant:ident = $name:literal, $opener:expr, $extensions:expr, [$($magic:expr),*];)+) => {
        choice! {
            /// The format of an input file. The text formats may be compressed with gzip, zstd, xz or bzip2.
            pub enum InputFormat for "input_format" {
                $($(#[$doc])* $variant = $name,)+
            }
        }

        impl InputFormat {
            pub(super) fn all() -> impl Iterator<Item = Self> {
                [$(Self::$variant),+].into_iter()
            }

            pub(super) fn opener(self) -> &'static dyn Format {
                match self {
                    $(Self::$variant => &$opener,)+
                }
            }

            /// In lower case.
            pub(super) fn extensions(self) -> &'static [&'static str] {
                match self {
                    $(Self::$variant => &$extensions,)+
                }
            }

            /// Whether a file starts as only this format does, which outweighs the file's name.
            pub(super) fn has_magic(self, head: &[u8]) -> bool {
                let starts: &[&[u8]] = match self {
                    $(Self::$variant => &[$($magic),*],)+
                };
                starts.iter().any(|magic| head.starts_with(magic))
            }
        }
    };
}

formats! {
    /// Apache Parquet.
    Parquet = "parquet", parquet::Parquet, ["parquet", "parq", "pq"], [b"PAR1\x15"];
    /// The same as [`Json`](Self::Json).
    Jsonl = "jsonl", json::Json, [], [];
    /// Fields between commas, or another delimiter.
    Csv = "csv", csv::Delimited::Commas, ["csv"], [];
    /// Fields between tabs.
    Tsv = "tsv", csv::Delimited::Tabs, ["tsv", "tab"], [];
    /// A text a line, in the column `text`.
    Text = "text", plain::PlainText, ["txt", "text"], [];
    /// A JSON object a line, or one array of objects.
    Json = "json", json::Json, ["json", "jsonl", "ndjson"], [];
    /// An Arrow IPC file or stream.
    Arrow = "arrow", arrow::Arrow, ["arrow", "arrows", "feather", "ipc"], [b"ARROW1\0\0", b"\xFF\xFF\xFF\xFF"];
    /// A word and its tags a line, and a blank line after each sentence. The columns are `tokens` and `tags`.
    Conll = "conll", conll::Conll, ["conll", "conllu", "iob", "iob2"], [];
    /// SQuAD's JSON. The columns are `id`, `title`, `context`, `question` and `answers`.
    Squad = "squad", squad::Squad, [], [];
    /// A ZIP archive that holds one file of another format.
    Zip = "zip", zip::Zip, ["zip"], [ZIP_MAGIC];
    /// A sheet of an Excel or OpenDocument workbook.
    Excel = "excel", excel::Excel, ["xlsx", "xlsm", "xls", "xlsb", "ods"], [ZIP_MAGIC, excel::OLE_MAGIC];
}
