//! One call of a kernel, on a column that Python has cut into pieces for threads.

use arrow_array::{Array, ArrayRef, make_array};
use arrow_pyarrow::FromPyArrow;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use wordpiece_arrow::frontend::{Kernel, Spelling, map_on_threads, spelled};
use wordpiece_arrow::kernels::Input;
use wordpiece_arrow::{EncodeOptions, Error, Tokenizer, TokenizerBuilder};

use crate::{Options, apply, raise};

const SKIP_SPECIAL_TOKENS: &str = "skip_special_tokens";

/// The same rows of each column of a call.
#[derive(FromPyObject)]
pub struct CallSlice {
    #[pyo3(from_py_with = import)]
    main: ArrayRef,
    #[pyo3(from_py_with = import_unless_none)]
    pair: Option<ArrayRef>,
    #[pyo3(from_py_with = import_unless_none)]
    labels: Option<ArrayRef>,
}

fn import(array: &Bound<'_, PyAny>) -> PyResult<ArrayRef> {
    FromPyArrow::from_pyarrow_bound(array).map(make_array)
}

fn import_unless_none(array: &Bound<'_, PyAny>) -> PyResult<Option<ArrayRef>> {
    (!array.is_none()).then(|| import(array)).transpose()
}

/// Whether the name is a setting of the tokenizer that no call can change.
fn is_fixed_setting(name: &str) -> bool {
    TokenizerBuilder::NAMES.contains(&name) && !EncodeOptions::NAMES.contains(&name)
}

pub struct Call {
    tokenizer: Tokenizer,
    kernel: Kernel,
    options: EncodeOptions,
    skip_special_tokens: bool,
}

impl Call {
    pub fn new(tokenizer: Tokenizer, kernel: &str, mut options: Options) -> PyResult<Self> {
        let kernel: Kernel = kernel.parse().map_err(raise)?;
        let extras = options
            .get("with")
            .into_iter()
            .flat_map(|names| names.split(','));
        let names = options
            .keys()
            .map(String::as_str)
            .filter(|name| *name != "with");
        if let Some(name) = names.chain(extras).find(|name| kernel.refuses(name)) {
            return Err(PyValueError::new_err(format!(
                "{kernel} has no option '{name}'"
            )));
        }
        if let Some(name) = options.keys().find(|name| is_fixed_setting(name)) {
            return Err(PyValueError::new_err(format!(
                "{name} must be set when the Tokenizer is made"
            )));
        }
        let skip = match kernel {
            Kernel::Decode => options.remove(SKIP_SPECIAL_TOKENS),
            _ => None,
        };
        Ok(Self {
            tokenizer,
            kernel,
            options: apply(kernel.defaults(), &options, EncodeOptions::set)?,
            skip_special_tokens: skip.is_none_or(|skip| skip == "true"),
        })
    }

    /// Gives an array for each piece.
    pub fn run(&self, pieces: Vec<CallSlice>, threads: usize) -> PyResult<Vec<ArrayRef>> {
        let outcomes = map_on_threads(pieces, threads, |piece| self.run_on(&piece));
        let mut arrays = Vec::new();
        let mut first_row = 0;
        for outcome in outcomes {
            let array = outcome.map_err(|error| raise_in_piece(error, first_row))?;
            first_row += array.len();
            arrays.push(array);
        }
        Ok(arrays)
    }

    pub fn run_on_array(&self, main: &dyn Array) -> PyResult<ArrayRef> {
        self.run_kernel(main.into())
            .map_err(|error| raise_in_piece(error, 0))
    }

    fn run_on(&self, piece: &CallSlice) -> wordpiece_arrow::Result<ArrayRef> {
        let mut input = Input::new(&piece.main);
        if let Some(pair) = &piece.pair {
            input = input.pair(pair);
        }
        if let Some(labels) = &piece.labels {
            input = input.labels(labels);
        }
        self.run_kernel(input)
    }

    fn run_kernel(&self, input: Input) -> wordpiece_arrow::Result<ArrayRef> {
        self.kernel.run(
            &self.tokenizer,
            input,
            &self.options,
            self.skip_special_tokens,
        )
    }
}

fn raise_in_piece(error: Error, first_row: usize) -> PyErr {
    let Some(row) = error.row_index() else {
        return raise(error);
    };
    let index = first_row as u64 + row;
    let error = spelled(error, Spelling::Python);
    PyValueError::new_err(format!("the row at index {index}: {}", error.cause()))
}
