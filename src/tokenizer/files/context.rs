//! A tokenizer's context size: the caller's, or the least that the model's files state.

use super::config::Config;
use super::positions::{TextModel, usable_length};
use crate::error::{Error, Result};
use crate::tokenizer::layout::MAX_CONTEXT_SIZE;

const USUAL_SIZE: usize = 512;

#[derive(Clone, Copy)]
pub(crate) struct Context {
    pub size: usize,
    /// For people to read.
    pub origin: &'static str,
    /// What `tokenizer_config.json` gives by itself, which a run has if it saw no other file. `None` if the
    /// size was requested.
    pub by_tokenizer_config: Option<usize>,
    /// The most tokens that the model has positions for, if it has a limit.
    pub positions: Option<usize>,
}

impl Context {
    pub(super) fn of(config: &Config) -> Result<Self> {
        let model = TextModel::of(&config.model);
        let positions = model.length().filter(|_| !model.takes_longer_rows());
        let by_tokenizer_config = config.context_size()?;
        let by_model = "the model's own, from config.json";
        let stated = [
            (
                by_tokenizer_config,
                "the model's own, from tokenizer_config.json",
            ),
            (
                usable_length(&config.sentence_model["max_seq_length"]),
                "the model's own, from sentence_bert_config.json",
            ),
            (positions, by_model),
        ];
        let least = stated
            .into_iter()
            .filter_map(|(size, origin)| Some((size?, origin)))
            .min_by_key(|(size, _)| *size);
        let (size, origin) = least
            .or(model.length().map(|size| (size, by_model)))
            .unwrap_or((USUAL_SIZE, "the default: the model states none"));
        Ok(Self {
            size,
            origin,
            by_tokenizer_config: Some(by_tokenizer_config.unwrap_or(USUAL_SIZE)),
            positions,
        })
    }

    /// The same with the caller's size, if there is one.
    pub(super) fn unless_requested(self, requested: Option<usize>) -> Result<Self> {
        let Some(size) = requested else {
            return Ok(self);
        };
        if !(1..=MAX_CONTEXT_SIZE).contains(&size) {
            return Err(Error::usage(format!(
                "the context size must be from 1 to {MAX_CONTEXT_SIZE}, not {size}"
            )));
        }
        Ok(Self {
            size,
            origin: "as requested",
            by_tokenizer_config: None,
            ..self
        })
    }
}
