//! The tokenizer and its kernels.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use arrow_array::{Array, ArrayRef, make_array};
use arrow_pyarrow::{FromPyArrow, ToPyArrow};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use wordpiece_arrow::kernels::{self, Input};
use wordpiece_arrow::{EncodeOptions, Error, TokenizerBuilder};

use crate::{Options, apply, interruptible, raise};

/// The main array, its pair and its labels.
type Piece<T> = (T, Option<T>, Option<T>);
type Kernel = fn(
    &wordpiece_arrow::Tokenizer,
    &ArrayRef,
    Input,
    &EncodeOptions,
) -> wordpiece_arrow::Result<ArrayRef>;

#[pyclass(frozen, module = "wordpiece_arrow._native")]
pub struct Tokenizer(pub wordpiece_arrow::Tokenizer);

fn builder(
    settings: &Options,
    added: Vec<String>,
    special: Vec<String>,
) -> PyResult<TokenizerBuilder> {
    let builder = added.into_iter().fold(
        apply(
            wordpiece_arrow::Tokenizer::builder(),
            settings,
            TokenizerBuilder::set,
        )?,
        TokenizerBuilder::add_token,
    );
    Ok(special
        .into_iter()
        .fold(builder, TokenizerBuilder::add_special_token))
}

fn kernel_named(name: &str) -> PyResult<(Kernel, EncodeOptions)> {
    let kernel: Kernel = match name {
        "encode" => {
            |tokenizer, _, input, options| Ok(Arc::new(kernels::encode(tokenizer, input, options)?))
        }
        "ids" => {
            |tokenizer, _, input, options| Ok(Arc::new(kernels::ids(tokenizer, input, options)?))
        }
        "windows" => |tokenizer, _, input, options| {
            Ok(Arc::new(kernels::windows(tokenizer, input, options)?))
        },
        "count" => {
            |tokenizer, _, input, options| Ok(Arc::new(kernels::count(tokenizer, input, options)?))
        }
        "tokenize" => |tokenizer, _, input, options| {
            Ok(Arc::new(kernels::tokenize(tokenizer, input, options)?))
        },
        "words" => {
            |tokenizer, text, _, options| Ok(Arc::new(kernels::words(tokenizer, text, options)?))
        }
        "decode" => |tokenizer, ids, _, _| Ok(Arc::new(kernels::decode(tokenizer, ids, true)?)),
        "decode_all" => {
            |tokenizer, ids, _, _| Ok(Arc::new(kernels::decode(tokenizer, ids, false)?))
        }
        "token_to_id" => |tokenizer, tokens, _, _| kernels::token_to_id(tokenizer, tokens),
        "id_to_token" => |tokenizer, ids, _, _| kernels::id_to_token(tokenizer, ids),
        _ => {
            return Err(PyValueError::new_err(format!(
                "there is no kernel {name:?}"
            )));
        }
    };
    Ok((
        kernel,
        if matches!(name, "count" | "tokenize" | "words") {
            EncodeOptions::text_only()
        } else {
            EncodeOptions::new()
        },
    ))
}

/// Runs `work` on each piece, on up to `threads` threads, and gives the outcomes in order.
fn in_parallel<T: Sync, R: Send>(
    pieces: &[T],
    threads: usize,
    work: impl Fn(&T) -> R + Sync,
) -> Vec<R> {
    let next = AtomicUsize::new(0);
    let claim = || Some(next.fetch_add(1, Relaxed)).filter(|&index| index < pieces.len());
    let drain =
        || Vec::from_iter(std::iter::from_fn(claim).map(|index| (index, work(&pieces[index]))));
    let mut outcomes = std::thread::scope(|scope| {
        let helpers: Vec<_> = (1..threads.min(pieces.len()))
            .map(|_| scope.spawn(drain))
            .collect();
        let own = drain();
        Vec::from_iter(
            helpers
                .into_iter()
                .flat_map(|helper| {
                    helper
                        .join()
                        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
                })
                .chain(own),
        )
    });
    outcomes.sort_by_key(|(index, _)| *index);
    outcomes.into_iter().map(|(_, outcome)| outcome).collect()
}

fn raise_in_piece(error: Error, first_row: usize) -> PyErr {
    match error.row_index() {
        Some(row) => PyValueError::new_err(format!(
            "the row at index {}: {}",
            first_row as u64 + row,
            error.cause()
        )),
        None => raise(error),
    }
}

#[pymethods]
impl Tokenizer {
    #[staticmethod]
    fn load(
        py: Python<'_>,
        source: Option<String>,
        settings: Options,
        added: Vec<String>,
        special: Vec<String>,
    ) -> PyResult<Self> {
        let builder = builder(&settings, added, special)?;
        interruptible(py, None, move || {
            Self::ready(
                source.map_or_else(|| builder.build_default(), |source| builder.load(&source)),
            )
        })?
    }

    #[staticmethod]
    fn from_tokens(
        tokens: Vec<String>,
        settings: Options,
        added: Vec<String>,
        special: Vec<String>,
    ) -> PyResult<Self> {
        Self::ready(builder(&settings, added, special)?.build_from_tokens(tokens))
    }

    #[staticmethod]
    fn from_json(json: &str, config_json: &str) -> PyResult<Self> {
        Self::ready(wordpiece_arrow::Tokenizer::builder().build_from_json(json, Some(config_json)))
    }

    fn to_json(&self) -> (String, String) {
        (self.0.to_json(), self.0.to_config_json())
    }

    fn save(&self, folder: std::path::PathBuf) -> PyResult<()> {
        self.0.save(folder).map_err(raise)
    }

    /// The readable settings, as JSON.
    fn describe(&self) -> String {
        let tokenizer = &self.0;
        let description = serde_json::json!({
            "name": tokenizer.name(), "fingerprint": tokenizer.fingerprint(), "vocab_size": tokenizer.vocab_size(),
            "context_size": tokenizer.context_size(), "ignore_case": tokenizer.ignore_case(), "strip_accents": tokenizer.strip_accents(),
            "pad_id": tokenizer.pad_id(), "start_id": tokenizer.start_id(), "unknown_id": tokenizer.unknown_id(),
            "separator_id": tokenizer.separator_id(), "mask_id": tokenizer.mask_id(),
            "pad_token": tokenizer.pad_token(), "start_token": tokenizer.start_token(), "mask_token": tokenizer.mask_token(),
            "unknown_token": tokenizer.unknown_token(), "separator_token": tokenizer.separator_token(),
            "warnings": tokenizer.warnings(),
        });
        description.to_string()
    }

    fn vocab<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        kernels::vocab(&self.0).map_err(raise)?.to_pyarrow(py)
    }

    /// Runs a kernel on each piece without the GIL. A call that `is_long` answers Ctrl-C, at the cost of a thread.
    fn run<'py>(
        &self,
        py: Python<'py>,
        name: &str,
        pieces: Vec<Piece<Bound<'py, PyAny>>>,
        options: Options,
        threads: usize,
        is_long: bool,
    ) -> PyResult<Vec<Bound<'py, PyAny>>> {
        let (kernel, defaults) = kernel_named(name)?;
        let (tokenizer, options) = (
            self.0.clone(),
            apply(defaults, &options, EncodeOptions::set)?,
        );
        let import =
            |array: Bound<'py, PyAny>| FromPyArrow::from_pyarrow_bound(&array).map(make_array);
        let import_piece = |(main, pair, labels): Piece<_>| {
            Ok((
                import(main)?,
                pair.map(import).transpose()?,
                labels.map(import).transpose()?,
            ))
        };
        let pieces: Vec<Piece<ArrayRef>> = pieces
            .into_iter()
            .map(import_piece)
            .collect::<PyResult<_>>()?;
        let work = move || {
            in_parallel(&pieces, threads, |(main, pair, labels)| {
                let input = pair
                    .iter()
                    .fold(Input::new(main), |input, pair| input.pair(pair));
                kernel(
                    &tokenizer,
                    main,
                    labels
                        .iter()
                        .fold(input, |input, labels| input.labels(labels)),
                    &options,
                )
            })
        };
        let (outcomes, mut first_row) = (
            if is_long {
                interruptible(py, None, work)?
            } else {
                py.detach(work)
            },
            0,
        );
        let export = |outcome: wordpiece_arrow::Result<ArrayRef>| {
            let array = outcome.map_err(|error| raise_in_piece(error, first_row))?;
            first_row += array.len();
            array.to_data().to_pyarrow(py)
        };
        outcomes.into_iter().map(export).collect()
    }
}

impl Tokenizer {
    /// Builds the lazy tables now, so that a `fork` never finds them half built.
    pub fn ready(tokenizer: wordpiece_arrow::Result<wordpiece_arrow::Tokenizer>) -> PyResult<Self> {
        tokenizer
            .and_then(|tokenizer| {
                tokenizer
                    .encode("", &EncodeOptions::text_only())
                    .map(|_| Self(tokenizer))
            })
            .map_err(raise)
    }
}
