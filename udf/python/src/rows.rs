//! Encodes Python's lists of strings, and gives the columns as Python's lists or as matrices.
//!
//! transformers' callers have neither Arrow's input nor a use for its output, and going through pyarrow
//! would take several times as long as tokenizing.

use std::sync::Arc;

use arrow_array::builder::{LargeListBuilder, LargeStringBuilder};
use arrow_array::cast::AsArray;
use arrow_array::types::Int32Type;
use arrow_array::{Array, ArrayRef, Int32Array, ListArray, StructArray};
use numpy::{IntoPyArray, PyArrayMethods};
use pyo3::exceptions::PyKeyError;
use pyo3::prelude::*;
use pyo3::types::{PyInt, PyList, PyString};
use wordpiece_arrow::kernels::{self, Input};
use wordpiece_arrow::{EncodeOptions, Tokenizer};

use crate::{Options, apply, raise};

/// Below this, asking the system for its cores would cost more than they could save.
const LEAST_PARALLEL_BYTES: usize = 1 << 20;

fn append(texts: &mut LargeStringBuilder, text: &Bound<'_, PyAny>) -> PyResult<()> {
    texts.append_value(text.cast::<PyString>()?.to_str()?);
    Ok(())
}

/// Each row must be a string or, if `are_split`, a list or tuple of strings.
fn import(rows: &[Bound<'_, PyAny>], are_split: bool) -> PyResult<ArrayRef> {
    let mut texts = LargeStringBuilder::with_capacity(rows.len(), 0);
    if !are_split {
        rows.iter().try_for_each(|text| append(&mut texts, text))?;
        return Ok(Arc::new(texts.finish()));
    }
    let mut lists = LargeListBuilder::with_capacity(texts, rows.len());
    for row in rows {
        let words: Vec<Bound<'_, PyAny>> = row.extract()?;
        words
            .iter()
            .try_for_each(|word| append(lists.values(), word))?;
        lists.append(true);
    }
    Ok(Arc::new(lists.finish()))
}

/// Python's integers from 0 up, made once, since making one costs more than finding its token.
struct IntegerObjects(Vec<Py<PyInt>>);

impl IntegerObjects {
    fn below(py: Python<'_>, count: usize) -> Self {
        Self(
            (0..count)
                .map(|value| PyInt::new(py, value).unbind())
                .collect(),
        )
    }

    fn get<'py>(&self, py: Python<'py>, value: i32) -> Bound<'py, PyInt> {
        match self.0.get(value as usize) {
            Some(known) => known.bind(py).clone(),
            None => PyInt::new(py, value),
        }
    }
}

#[pyclass(frozen, module = "wordpiece_arrow._native")]
pub struct ListEncoder {
    tokenizer: Tokenizer,
    integers: Arc<IntegerObjects>,
}

#[pymethods]
impl ListEncoder {
    #[new]
    fn new(py: Python<'_>, tokenizer: &crate::tokenizer::Tokenizer) -> Self {
        Self {
            tokenizer: tokenizer.0.clone(),
            integers: Arc::new(IntegerObjects::below(py, tokenizer.0.vocab_size())),
        }
    }

    /// With the option `overlap`, the rows are windows.
    fn encode(
        &self,
        py: Python<'_>,
        texts: Vec<Bound<'_, PyAny>>,
        pairs: Option<Vec<Bound<'_, PyAny>>>,
        are_split: bool,
        options: Options,
        may_use_threads: bool,
    ) -> PyResult<Rows> {
        let request = RowsRequest {
            texts: import(&texts, are_split)?,
            pairs: pairs.map(|pairs| import(&pairs, are_split)).transpose()?,
            options: apply(EncodeOptions::new(), &options, EncodeOptions::set)?,
            makes_windows: options.contains_key("overlap"),
            may_use_threads,
        };
        py.detach(|| Rows::encode(&self.tokenizer, &request, Arc::clone(&self.integers)))
            .map_err(raise)
    }
}

#[pyclass(frozen, module = "wordpiece_arrow._native")]
pub struct Rows {
    /// The rows, in one or more pieces.
    pieces: Vec<StructArray>,
    /// For each row, the index of its text. Empty unless the rows are windows.
    #[pyo3(get)]
    sources: Vec<usize>,
    integers: Arc<IntegerObjects>,
}

struct RowsRequest {
    texts: ArrayRef,
    pairs: Option<ArrayRef>,
    options: EncodeOptions,
    makes_windows: bool,
    may_use_threads: bool,
}

impl Rows {
    fn encode(
        tokenizer: &Tokenizer,
        request: &RowsRequest,
        integers: Arc<IntegerObjects>,
    ) -> wordpiece_arrow::Result<Self> {
        let mut input = Input::new(&request.texts);
        let mut bytes = request.texts.get_buffer_memory_size();
        if let Some(pairs) = &request.pairs {
            input = input.pair(pairs);
            bytes += pairs.get_buffer_memory_size();
        }
        let mut sources = Vec::new();
        let pieces = if request.makes_windows {
            let windows = kernels::windows(tokenizer, input, &request.options)?;
            for (text, count) in windows.offsets().lengths().enumerate() {
                sources.extend(std::iter::repeat_n(text, count));
            }
            vec![windows.values().as_struct().clone()]
        } else if request.may_use_threads && bytes >= LEAST_PARALLEL_BYTES {
            kernels::encode_parallel(tokenizer, input, &request.options, None)?
        } else {
            vec![kernels::encode(tokenizer, input, &request.options)?]
        };
        Ok(Self {
            pieces,
            sources,
            integers,
        })
    }

    fn column(&self, name: &str) -> PyResult<Vec<&ListArray>> {
        let pieces = self
            .pieces
            .iter()
            .map(|piece| piece.column_by_name(name)?.as_list_opt());
        pieces
            .collect::<Option<_>>()
            .ok_or_else(|| PyKeyError::new_err(name.to_owned()))
    }

    fn list<'py>(
        &self,
        py: Python<'py>,
        lists: &ListArray,
        row: usize,
    ) -> PyResult<Bound<'py, PyList>> {
        let bounds = lists.value_offsets();
        let tokens = bounds[row] as usize..bounds[row + 1] as usize;
        let values = integers_of(lists);
        let integer = |at: usize| self.integers.get(py, values.value(at));
        if lists.value_type().is_nested() {
            PyList::new(py, tokens.map(|at| (integer(2 * at), integer(2 * at + 1))))
        } else if values.null_count() > 0 {
            PyList::new(
                py,
                tokens.map(|at| values.is_valid(at).then(|| integer(at))),
            )
        } else {
            PyList::new(
                py,
                values.values()[tokens]
                    .iter()
                    .map(|&value| self.integers.get(py, value)),
            )
        }
    }
}

/// One for each token, or two for each in `offset_mapping`.
fn integers_of(lists: &ListArray) -> &Int32Array {
    let pairs = lists.values().as_list_opt::<i32>();
    pairs
        .map_or(lists.values(), ListArray::values)
        .as_primitive::<Int32Type>()
}

#[pymethods]
impl Rows {
    fn lengths(&self) -> PyResult<Vec<usize>> {
        let pieces = self.column("input_ids")?.into_iter();
        Ok(pieces.flat_map(|lists| lists.offsets().lengths()).collect())
    }

    /// A list for each row, with tuples for offsets and `None` for null.
    fn lists<'py>(&self, py: Python<'py>, name: &str) -> PyResult<Vec<Bound<'py, PyList>>> {
        let pieces = self.column(name)?.into_iter();
        pieces
            .flat_map(|lists| (0..lists.len()).map(move |row| self.list(py, lists, row)))
            .collect()
    }

    /// The rows must all have `length` tokens, and no nulls.
    fn matrix<'py>(
        &self,
        py: Python<'py>,
        name: &str,
        length: usize,
    ) -> PyResult<Bound<'py, PyAny>> {
        let pieces = self.column(name)?;
        let mut shape = vec![pieces.iter().map(|lists| lists.len()).sum(), length];
        if pieces[0].value_type().is_nested() {
            shape.push(2);
        }
        let mut values = Vec::with_capacity(shape.iter().product());
        for lists in pieces {
            values.extend(integers_of(lists).values().iter().copied().map(i64::from));
        }
        Ok(values.into_pyarray(py).reshape(shape)?.into_any())
    }
}
