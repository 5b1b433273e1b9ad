//! Tells JSON, CoNLL and tables from plain text, since people save all of them as `.txt`.

use serde::de::IgnoredAny;

use crate::error::{Error, Result};
use crate::source::columns::same_name;
use crate::source::formats::conll::lines::{fields, parts_sentences};
use crate::source::formats::csv::header::{DELIMITERS, first_records};
use crate::source::text::sample::Sample;
use crate::source::text::values::{FieldValues, quoted};

const JUDGED_LINES: usize = 1000;
/// A word and its tags are shorter. Parting all of a huge line into fields would take several times its size.
const JUDGED_BYTES_OF_WORD_LINE: usize = 4096;
/// A few lines of prose may have the same number of commas or tabs by chance.
const LEAST_ROWS_WITH_LABELS: usize = 4;
const LEAST_ROWS_WITH_TABS_ALONE: usize = 10;

/// Fails if the sample has another format than plain text.
pub(super) fn check_is_plain(sample: &Sample, text_column: &str) -> Result<()> {
    let lines = sample.line_ends.lines(sample.text.trim_ascii());
    let lines = Vec::from_iter(lines.take(JUDGED_LINES));
    let Some(first_line) = lines.first() else {
        return Ok(());
    };
    let (what, flags) = if is_json_lines(&lines) || is_json_document(sample) {
        ("JSON", "⟦input_format=json⟧".into())
    } else if is_conll(&lines) {
        (
            "CoNLL, with a word and its tags a line",
            "⟦input_format=conll⟧".into(),
        )
    } else if let Some(flags) = flags_of_table(sample, text_column) {
        ("a table", flags)
    } else {
        return Ok(());
    };
    Err(Error::data(format!(
        "the file is named as plain text, but looks like {what}: it starts {}; pass {flags} to read it so, or \
         ⟦input_format=text⟧ if each whole line is a text",
        quoted(first_line)
    )))
}

fn is_json_lines(lines: &[&[u8]]) -> bool {
    let filled = lines.iter().map(|line| line.trim_ascii());
    FieldValues::from_iter(filled.filter(|line| !line.is_empty())).nearly_all(|line| match line {
        [b'{', members @ .., b'}'] => {
            members.trim_ascii().starts_with(b"\"") && members.contains(&b':')
        }
        _ => false,
    })
}

fn is_json_document(sample: &Sample) -> bool {
    let text = sample.text.trim_ascii();
    let is_valid = || match serde_json::from_slice::<IgnoredAny>(text) {
        Ok(_) => true,
        Err(error) => error.is_eof() && !sample.is_whole_file,
    };
    matches!(text, [b'[' | b'{', ..]) && text.contains(&b'"') && is_valid()
}

/// The rows with as many fields as the middle one by that count, if they are nearly all.
fn regular<T>(rows: &[Vec<T>]) -> Option<Vec<&Vec<T>>> {
    let mut widths = Vec::from_iter(rows.iter().map(Vec::len));
    widths.sort_unstable();
    let width = *widths.get(widths.len() / 2)?;
    let regular = Vec::from_iter(rows.iter().filter(|row| row.len() == width));
    (width > 1 && 10 * regular.len() >= 9 * rows.len()).then_some(regular)
}

fn columns_of<'a, T: AsRef<[u8]>>(rows: &'a [&'a Vec<T>]) -> impl Iterator<Item = FieldValues<'a>> {
    (0..rows[0].len()).map(move |at| rows.iter().map(|row| row[at].as_ref()).collect())
}

fn is_conll(lines: &[&[u8]]) -> bool {
    let is_word = |line: &&&[u8]| !parts_sentences(line) && !line.starts_with(b"#");
    let starts = lines
        .iter()
        .filter(is_word)
        .map(|line| &line[..line.len().min(JUDGED_BYTES_OF_WORD_LINE)]);
    let words = Vec::from_iter(starts.map(fields));
    let Some(words) = regular(&words).filter(|words| words.len() > 1) else {
        return false;
    };
    let breaks = lines.iter().filter(|line| parts_sentences(line)).count();
    let has_sentences = (1..=words.len() / 3).contains(&breaks);
    let is_part_of_speech = |tag: &[u8]| tag.is_ascii() && !tag.iter().any(u8::is_ascii_lowercase);
    columns_of(&words).any(|column| {
        // Sentences that all start with "I" have no tags.
        let has_span_tags = column.are_span_tags() && !column.nearly_all(|tag| tag == b"I");
        let has_parts_of_speech = column.recur() && column.nearly_all(is_part_of_speech);
        let has_few_values = 10 * column.distinct() <= column.len();
        has_span_tags || (has_sentences && (has_parts_of_speech || has_few_values))
    })
}

/// Whether a cell could name a column or a class.
fn is_name(cell: &str) -> bool {
    let is_allowed = |c: char| c.is_alphanumeric() || "_-#. ".contains(c);
    cell.len() <= 30
        && cell.split(' ').count() <= 3
        && cell.contains(char::is_alphabetic)
        && cell.chars().all(is_allowed)
        && !cell.ends_with('.')
}

/// The options that read the sample as the table that it is.
fn flags_of_table(sample: &Sample, text_column: &str) -> Option<String> {
    DELIMITERS.into_iter().find_map(|delimiter| {
        let rows = first_records(sample, delimiter);
        let format = if delimiter == b'\t' { "tsv" } else { "csv" };
        if has_header(&rows, delimiter, text_column) {
            Some(format!("⟦input_format={format}⟧"))
        } else {
            is_bare_table(&rows, delimiter)
                .then(|| format!("⟦input_format={format}⟧ and ⟦header=false⟧"))
        }
    })
}

/// Prose has a space after its commas and semicolons.
fn is_spaced_like_prose(row: &[String]) -> bool {
    row[1..].iter().any(|cell| cell.starts_with(' '))
}

fn has_header(rows: &[Vec<String>], delimiter: u8, text_column: &str) -> bool {
    // A line that names the text's column is a header even below titles, or with spaces in it.
    let names_text = |row: &Vec<String>| row.iter().any(|cell| same_name(cell, text_column));
    let named_at = rows.iter().position(names_text);
    let [header, body @ ..] = &rows[named_at.unwrap_or(0)..] else {
        return false;
    };
    // pandas gives its index no name.
    let names = Vec::from_iter(
        header
            .iter()
            .map(|cell| cell.trim())
            .filter(|name| !name.is_empty()),
    );
    let may_have_spaces = named_at.is_some() || delimiter == b'\t';
    let recurs_below = body
        .iter()
        .any(|row| row.iter().zip(header).any(|(cell, name)| cell == name));
    names.len() > 1
        && (named_at.is_some() || !recurs_below)
        && names.iter().all(|name| is_name(name))
        && (may_have_spaces || !header.iter().any(|cell| cell.contains(' ')))
        && regular(body).is_some_and(|body| body[0].len() == header.len())
}

fn is_bare_table(rows: &[Vec<String>], delimiter: u8) -> bool {
    let Some(rows) = regular(rows) else {
        return false;
    };
    let is_class = |cell: &[u8]| std::str::from_utf8(cell).is_ok_and(is_name);
    let has_labels = columns_of(&rows)
        .any(|column| column.are_numbers() || (column.recur() && column.nearly_all(is_class)));
    if delimiter != b'\t' {
        let prose_rows = rows.iter().filter(|row| is_spaced_like_prose(row)).count();
        return has_labels && rows.len() >= LEAST_ROWS_WITH_LABELS && 2 * prose_rows < rows.len();
    }
    // A tab that indents a line parts nothing.
    let is_filled = |column: &FieldValues| column.nearly_all(|cell| !cell.trim_ascii().is_empty());
    let least_rows = if has_labels {
        2
    } else {
        LEAST_ROWS_WITH_TABS_ALONE
    };
    columns_of(&rows).filter(is_filled).count() > 1 && rows.len() >= least_rows
}
