//! The kernels that give or take tokens as strings.

use std::sync::Arc;

use arrow_array::builder::StringBuilder;
use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, Int32Array, ListArray, RecordBatch, StringArray};
use arrow_buffer::{NullBuffer, NullBufferBuilder, OffsetBuffer};

use super::batch::Input;
use super::columns::{list_of, offsets_of, too_large};
use super::text::{IntegerLists, Integers, Lists, Strings};
use crate::error::{Error, Result};
use crate::{EncodeOptions, Tokenizer};

/// Arrow's builder, with an error in place of its panic at 2 GiB.
#[derive(Default)]
pub(super) struct StringsBuilder(StringBuilder);

impl StringsBuilder {
    pub fn push(&mut self, text: Option<&str>) -> Result<()> {
        if self.0.values_slice().len() + text.map_or(0, str::len) > i32::MAX as usize {
            return Err(too_large());
        }
        self.0.append_option(text);
        Ok(())
    }

    pub fn finish(mut self) -> ArrayRef {
        Arc::new(self.0.finish())
    }
}

/// A list array without its items.
struct ListShape {
    offsets: OffsetBuffer<i32>,
    nulls: Option<NullBuffer>,
}

impl ListShape {
    /// `length_of` gives a row's number of items, or `None` for a null row.
    fn of_rows(
        rows: usize,
        mut length_of: impl FnMut(usize) -> Result<Option<usize>>,
    ) -> Result<Self> {
        let mut lengths = Vec::with_capacity(rows);
        let mut nulls = NullBufferBuilder::new(rows);
        for row in 0..rows {
            let length = length_of(row).map_err(|error| error.at_row(row as u64))?;
            lengths.push(length.unwrap_or(0));
            nulls.append(length.is_some());
        }
        Ok(Self {
            offsets: offsets_of(lengths.into_iter())?,
            nulls: nulls.finish(),
        })
    }

    fn holding(self, items: ArrayRef) -> ListArray {
        list_of(self.offsets, items, self.nulls)
    }
}

/// The subwords of each text, as `List<Utf8>`. With [`EncodeOptions::text_only`] they are the text's
/// own, all of them. Null gives null.
pub fn tokenize<'a>(
    tokenizer: &Tokenizer,
    input: impl Into<Input<'a>>,
    options: &EncodeOptions,
) -> Result<ListArray> {
    Ok(
        id_to_token(tokenizer, &super::ids(tokenizer, input, options)?)?
            .as_list()
            .clone(),
    )
}

/// The words of each text, as [`Tokenizer::words`] gives them, as `List<Utf8>`. Null gives null.
pub fn words(
    tokenizer: &Tokenizer,
    text: &dyn Array,
    options: &EncodeOptions,
) -> Result<ListArray> {
    let texts = Strings::new(text)?;
    let mut words = StringsBuilder::default();
    let shape = ListShape::of_rows(text.len(), |row| {
        let Some(text) = texts.get(row)? else {
            return Ok(None);
        };
        let mut count = Ok(0);
        tokenizer.for_each_word(text, options, |word| {
            count = count
                .clone()
                .and_then(|count| words.push(Some(word)).map(|()| count + 1))
        })?;
        count.map(Some)
    })?;
    Ok(shape.holding(words.finish()))
}

/// Joins each list of ids into text. Null gives null; an id outside the vocabulary, or a null id, is an error.
pub fn decode(
    tokenizer: &Tokenizer,
    ids: &dyn Array,
    skip_special_tokens: bool,
) -> Result<StringArray> {
    let lists = IntegerLists::new(ids, "ids")?;
    let mut texts = StringsBuilder::default();
    let mut row_ids = Vec::new();
    let mut text = String::new();
    let mut decode_row = |row: usize| {
        let Some(list) = lists.get(row) else {
            return texts.push(None);
        };
        row_ids.clear();
        for id in list {
            let id = id.ok_or_else(|| Error::data("a list of ids holds a null"))?;
            row_ids.push(tokenizer.token_of(id).map(|_| id as u32)?);
        }
        text.clear();
        tokenizer.decode_into(&row_ids, skip_special_tokens, &mut text)?;
        texts.push(Some(&text))
    };
    (0..ids.len()).try_for_each(|row| decode_row(row).map_err(|error| error.at_row(row as u64)))?;
    Ok(texts.finish().as_string().clone())
}

/// Visits each item of an array, or of its lists, and gives what restores the array's shape.
fn visit_items(
    array: &dyn Array,
    mut visit: impl FnMut(usize) -> Result<()>,
) -> Result<Option<ListShape>> {
    let Some(lists) = Lists::new(array) else {
        (0..array.len())
            .try_for_each(|row| visit(row).map_err(|error| error.at_row(row as u64)))?;
        return Ok(None);
    };
    let visit_row = |row| {
        lists
            .get(row)
            .map(|items| items.clone().try_for_each(&mut visit).map(|()| items.len()))
            .transpose()
    };
    ListShape::of_rows(array.len(), visit_row).map(Some)
}

fn items_of(array: &dyn Array) -> &dyn Array {
    Lists::new(array).map_or(array, |lists| lists.values)
}

fn reshape(shape: Option<ListShape>, items: ArrayRef) -> ArrayRef {
    shape.map_or(items.clone(), |shape| Arc::new(shape.holding(items)))
}

/// Tokens to `Int32`, or lists of tokens to `List<Int32>`. Null, or a token outside the vocabulary, gives null.
pub fn token_to_id(tokenizer: &Tokenizer, tokens: &dyn Array) -> Result<ArrayRef> {
    let strings = Strings::new(items_of(tokens))?;
    let mut ids = Int32Array::builder(tokens.len());
    let shape = visit_items(tokens, |at| {
        ids.append_option(
            strings
                .get(at)?
                .and_then(|token| tokenizer.token_to_id(token))
                .map(|id| id as i32),
        );
        Ok(())
    })?;
    Ok(reshape(shape, Arc::new(ids.finish())))
}

/// Ids to `Utf8`, or lists of ids to `List<Utf8>`. Null gives null; an id outside the vocabulary is an error.
pub fn id_to_token(tokenizer: &Tokenizer, ids: &dyn Array) -> Result<ArrayRef> {
    let integers = Integers::new(items_of(ids));
    let integers = integers.ok_or_else(|| {
        Error::usage(format!(
            "ids must be integers or lists of them, not {}",
            ids.data_type()
        ))
    })?;
    let mut tokens = StringsBuilder::default();
    let shape = visit_items(ids, |at| {
        tokens.push(
            integers
                .get(at)
                .map(|id| tokenizer.token_of(id))
                .transpose()?,
        )
    })?;
    Ok(reshape(shape, tokens.finish()))
}

/// The vocabulary as a table of `id`, `token` and `kind`, in order of id.
pub fn vocab(tokenizer: &Tokenizer) -> Result<RecordBatch> {
    let mut tokens = StringsBuilder::default();
    let mut kinds = StringsBuilder::default();
    for (id, token) in tokenizer.vocab() {
        tokens.push(Some(token))?;
        kinds.push(tokenizer.token_kind(id).map(|kind| kind.name()))?;
    }
    let ids: ArrayRef = Arc::new(Int32Array::from_iter_values(
        tokenizer.vocab().map(|(id, _)| id as i32),
    ));
    RecordBatch::try_from_iter([
        ("id", ids),
        ("token", tokens.finish()),
        ("kind", kinds.finish()),
    ])
    .map_err(Error::data)
}
