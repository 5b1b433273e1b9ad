//! Refuses a text column whose values are not what a reader of it would take them for: lists of passages, which
//! would be run together as words, lists that are written as text, and nulls alone.

use std::sync::Arc;

use arrow_array::Array;

use super::batch::InputBatch;
use super::format::OpenInput;
use super::options::{InputFormat, ListMeaning};
use super::reader::Decoders;
use super::reading::Reading;
use super::survey::Surveyed;
use super::text::quoted;
use crate::error::{Error, InFile, Result};
use crate::kernels::text::{Lists, Strings};
use crate::storage::runtime::spawn_blocking;

const QUOTES: [char; 2] = ['\'', '"'];

/// Whether an item of a list is several words. Chinese and Japanese have no spaces, but do have stops.
pub(super) fn is_passage(item: &str) -> bool {
    let has_space = item
        .trim_ascii()
        .bytes()
        .any(|byte| byte.is_ascii_whitespace());
    let has_stop = || !item.is_ascii() && item.contains(['。', '，']);
    has_space || (has_stop() && item.chars().filter(|c| c.is_alphabetic()).count() > 3)
}

/// The first passage in a column of lists, and its row.
fn first_passage(column: &dyn Array) -> Option<(usize, &str)> {
    let lists = Lists::new(column)?;
    let items = Strings::new(lists.values).ok()?;
    (0..column.len()).find_map(|row| {
        // An item that is not UTF-8 makes a bad row when it is encoded.
        let mut texts = lists.get(row)?.filter_map(|at| items.get(at).ok()?);
        Some((row, texts.find(|text| is_passage(text))?))
    })
}

/// Whether a column's texts are all lists of strings, as pandas and JSON write them. One such text shows nothing.
fn are_written_lists(column: &dyn Array) -> bool {
    let Ok(texts) = Strings::new(column) else {
        return false;
    };
    let has_strings = |text: &str| {
        let inner = text
            .strip_prefix('[')
            .and_then(|rest| rest.strip_suffix(']'));
        inner.is_some_and(|inner| inner.starts_with(QUOTES) && inner.ends_with(QUOTES))
    };
    let mut filled = (0..column.len())
        .filter_map(|row| texts.get(row).ok()?)
        .filter(|&text| text != "[]");
    filled.clone().nth(1).is_some() && filled.all(has_strings)
}

/// Fails if a batch's texts are lists that would be misread, and no option says what they are.
pub(super) fn check_lists(batch: &InputBatch, reading: &Reading) -> Result<()> {
    check_no_written_lists(batch, reading)?;
    check_no_passages(batch, reading)
}

fn check_no_written_lists(batch: &InputBatch, reading: &Reading) -> Result<()> {
    let options = &reading.options;
    if options.lists == Some(ListMeaning::Text) || options.input_format == Some(InputFormat::Text) {
        return Ok(());
    }
    let mut texts = reading.text_columns();
    let Some((_, name)) = texts.find(|&(at, _)| are_written_lists(&batch.columns[at])) else {
        return Ok(());
    };
    let cause = format!(
        "the column {name:?} holds lists that are written as text; save them as true lists, in JSON Lines or \
         Parquet, or pass ⟦lists=text⟧ to encode them with their brackets and quotes"
    );
    Err(batch.locate(Error::data(cause).unskippable(), batch.places[0]))
}

fn check_no_passages(batch: &InputBatch, reading: &Reading) -> Result<()> {
    if batch.has_split_words || reading.options.lists == Some(ListMeaning::Words) {
        return Ok(());
    }
    let has_tags = reading
        .labels_at
        .is_some_and(|at| batch.columns[at].data_type().is_nested());
    // Tags belong to the words of the first text.
    for (at, name) in reading
        .text_columns()
        .filter(|&(at, _)| at > 0 || !has_tags)
    {
        if let Some((row, passage)) = first_passage(&batch.columns[at]) {
            let cause = format!(
                "the column {name:?} holds lists, and the item {} is not one word; pass ⟦lists=rows⟧ to give each \
                 item a row of its own, or ⟦lists=words⟧ if a list is the words of one text",
                quoted(passage)
            );
            // The column is at fault and not the row, so skipping bad rows does not pass over this.
            return Err(batch.locate(Error::data(cause).unskippable(), batch.places[row]));
        }
    }
    Ok(())
}

/// Visits the batches of a file until `visit` says that it has seen enough, and says whether it did. It blocks.
fn visit_until(
    file: &Surveyed,
    reading: &Reading,
    mut visit: impl FnMut(&InputBatch) -> Result<bool>,
) -> Result<bool> {
    let opened = match &file.opened {
        Some(opened) => opened.clone(),
        None => OpenInput::open(&file.input, reading)?.0,
    };
    for part in 0..file.description.parts.len() {
        let mut reader = opened.read(&file.input, part, None, Decoders::on_this_thread())?;
        while let Some(mut batch) = reader.next_batch()? {
            reading.spread_lists(&mut batch)?;
            reading.join_columns(&mut batch)?;
            if visit(&batch)? {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

/// Checks the first lists of a file before anything is written. It blocks, but only if a text column has lists.
pub(super) fn check_first_lists(input: &Surveyed, reading: &Reading) -> Result<()> {
    let mut texts = reading.text_columns();
    let has_lists = texts.any(|(at, _)| input.description.types[at].is_nested());
    if !has_lists || input.entry.is_stream || reading.options.lists == Some(ListMeaning::Words) {
        return Ok(());
    }
    visit_until(input, reading, |batch| {
        check_lists(batch, reading).map(|()| true)
    })
    .map(drop)
    .in_file(&input.entry.url)
}

pub(crate) fn only_nulls(what: &str, rows: u64) -> Error {
    Error::data(format!(
        "{what} is null in all {rows} row(s); name the column that has the text with ⟦column⟧"
    ))
}

/// Where no file's first rows or statistics show a text, reads on to the first text, and fails if there is none.
/// Other nulls, such as those of a stream, show only in the totals of whoever reads them.
pub(super) async fn check_some_text(
    inputs: Vec<Surveyed>,
    reading: &Arc<Reading>,
) -> Result<Vec<Surveyed>> {
    let shows_none = |&(at, _): &(usize, &str)| {
        let is_null = |Surveyed {
                           description, entry, ..
                       }: &Surveyed| {
            let is_counted = at == 0 && description.counts_only_nulls;
            (description.types[at].is_null() || is_counted) && !entry.is_stream
        };
        inputs.iter().all(is_null)
    };
    let Some((at, name)) = reading.text_columns().find(shows_none) else {
        return Ok(inputs);
    };
    let what = format!("the column {name:?}");
    let reading = Arc::clone(reading);
    spawn_blocking(move || {
        let mut nulls = 0;
        for input in &inputs {
            let has_more = visit_until(input, &reading, |batch| {
                let column = &batch.columns[at];
                nulls += column.len() as u64;
                // A bad row is for the reader to report.
                Ok(column.logical_null_count() < column.len() || !batch.unreadable.is_empty())
            });
            if has_more.in_file(&input.entry.url)? {
                return Ok(inputs);
            }
        }
        match nulls {
            0 => Ok(inputs),
            _ => Err(only_nulls(&what, nulls).in_file(&inputs[0].entry.url)),
        }
    })
    .await
}
