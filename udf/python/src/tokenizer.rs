//! The tokenizer.

use arrow_array::StringArray;
use arrow_pyarrow::ToPyArrow;
use pyo3::prelude::*;
use wordpiece_arrow::frontend::{class_names, restore_tokenizer};
use wordpiece_arrow::{EncodeOptions, TokenizerBuilder, kernels};

use crate::call::{Call, CallSlice};
use crate::small::{export, few_ids, few_texts, one_id};
use crate::waiting::interruptible;
use crate::{Options, apply, raise};

#[pyclass(frozen, module = "wordpiece_arrow._native")]
pub struct Tokenizer(pub wordpiece_arrow::Tokenizer);

fn builder(
    settings: &Options,
    added: Vec<String>,
    special: Vec<String>,
) -> PyResult<TokenizerBuilder> {
    let mut builder = wordpiece_arrow::Tokenizer::builder();
    for token in added {
        builder = builder.add_token(token);
    }
    for token in special {
        builder = builder.add_special_token(token);
    }
    apply(builder, settings, TokenizerBuilder::set)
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
        interruptible(py, move || {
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
    #[pyo3(signature = (json, config_json, classes = Vec::new()))]
    fn from_json(json: &str, config_json: &str, classes: Vec<String>) -> PyResult<Self> {
        Self::ready(restore_tokenizer(json, config_json, classes))
    }

    fn with_context_size(&self, tokens: usize) -> PyResult<Self> {
        Self::ready(
            wordpiece_arrow::Tokenizer::builder()
                .context_size(tokens)
                .build_from(&self.0),
        )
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
            "name": tokenizer.name(),
            "engine": tokenizer.engine(),
            "fingerprint": tokenizer.fingerprint(),
            "vocab_size": tokenizer.vocab_size(),
            "context_size": tokenizer.context_size(),
            "first_position": tokenizer.first_position(),
            "spaces_split_words": tokenizer.spaces_split_words(),
            "ignore_case": tokenizer.ignore_case(),
            "strip_accents": tokenizer.strip_accents(),
            "add_prefix_space": tokenizer.add_prefix_space(),
            "padding_side": tokenizer.padding_side(),
            "truncation_side": tokenizer.truncation_side(),
            "split_special_tokens": tokenizer.split_special_tokens(),
            "pad_id": tokenizer.pad_id(),
            "start_id": tokenizer.start_id(),
            "unknown_id": tokenizer.unknown_id(),
            "separator_id": tokenizer.separator_id(),
            "mask_id": tokenizer.mask_id(),
            "pad_token": tokenizer.pad_token(),
            "start_token": tokenizer.start_token(),
            "unknown_token": tokenizer.unknown_token(),
            "separator_token": tokenizer.separator_token(),
            "mask_token": tokenizer.mask_token(),
        });
        description.to_string()
    }

    fn class_names(&self) -> Vec<String> {
        class_names(&self.0).to_vec()
    }

    fn warnings(&self) -> Vec<String> {
        self.0.warnings().to_vec()
    }

    fn vocab<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        kernels::vocab(&self.0).map_err(raise)?.to_pyarrow(py)
    }

    /// Runs a kernel on each piece without the GIL. A call that `is_long` answers Ctrl-C, at the cost of a thread.
    fn run<'py>(
        &self,
        py: Python<'py>,
        name: &str,
        pieces: Vec<CallSlice>,
        options: Options,
        threads: usize,
        is_long: bool,
    ) -> PyResult<Vec<Bound<'py, PyAny>>> {
        let call = Call::new(self.0.clone(), name, options)?;
        let work = move || call.run(pieces, threads);
        let arrays = if is_long {
            interruptible(py, work)??
        } else {
            py.detach(work)?
        };
        arrays.iter().map(|array| export(py, array)).collect()
    }

    /// `None` unless `texts` is a few plain strings.
    fn run_on_few<'py>(
        &self,
        name: &str,
        texts: &Bound<'py, PyAny>,
        options: Options,
    ) -> PyResult<Option<Bound<'py, PyAny>>> {
        let Some(array) = few_texts(texts) else {
            return Ok(None);
        };
        let result = Call::new(self.0.clone(), name, options)?.run_on_array(&array)?;
        export(texts.py(), &result).map(Some)
    }

    /// `None` unless `ids` is a short, flat list of sound ids.
    fn decode_few<'py>(
        &self,
        ids: &Bound<'py, PyAny>,
        skip_special_tokens: bool,
    ) -> PyResult<Option<Bound<'py, PyAny>>> {
        let text = few_ids(ids).and_then(|ids| self.0.decode(&ids, skip_special_tokens).ok());
        text.map(|text| export(ids.py(), &StringArray::from_iter_values([text])))
            .transpose()
    }

    fn token_to_id(&self, token: &str) -> Option<u32> {
        self.0.token_to_id(token)
    }

    /// `None` unless `id` is one sound id.
    fn id_to_token(&self, id: &Bound<'_, PyAny>) -> Option<&str> {
        self.0.id_to_token(one_id(id)?)
    }
}

impl Tokenizer {
    /// Builds the lazy tables now, so that a `fork` never finds them half built.
    pub fn ready(tokenizer: wordpiece_arrow::Result<wordpiece_arrow::Tokenizer>) -> PyResult<Self> {
        let tokenizer = tokenizer.map_err(raise)?;
        tokenizer
            .encode("", &EncodeOptions::text_only())
            .map_err(raise)?;
        Ok(Self(tokenizer))
    }
}
