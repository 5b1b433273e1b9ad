//! What a model's `config.json` says of its positions: the first, and how many tokens it takes.

use serde_json::Value;

use crate::tokenizer::layout::MAX_CONTEXT_SIZE;
use crate::tokenizer::template::Template;
use crate::tokenizer::vocabulary::Vocabulary;

/// They keep the positions up to the padding id for padding, and count those among `max_position_embeddings`.
#[rustfmt::skip]
const COUNTING_AFTER_PADDING: [&str; 18] = [
    "altclip_text_model", "bridgetower_text_model", "camembert", "clap_text_model", "data2vec-text", "esm",
    "ibert", "layoutlmv3", "lilt", "longformer", "luke", "markuplm", "mpnet", "roberta",
    "roberta-prelayernorm", "xlm-roberta", "xlm-roberta-xl", "xmod",
];
/// They start at 2 as well, and have that many positions more than `max_position_embeddings`.
const COUNTING_FROM_TWO: [&str; 3] = ["mra", "nystromformer", "yoso"];
const USUAL_PAD_ID: u32 = 1;
/// A padding token with a higher id was added later, so no model counts from it.
const HIGHEST_PAD_ID: u32 = 4;

/// `max_position_embeddings`, and what other models call it.
const COUNT_KEYS: [&str; 7] = [
    "max_position_embeddings",
    "n_positions",
    "max_seq_len",
    "context_length",
    "model_max_length",
    "max_encoder_position_embeddings",
    "max_target_positions",
];

/// Many files hold 1e30 or -1 to mean that the length is unknown.
pub(super) fn usable_length(stated: &Value) -> Option<usize> {
    let is_usable = |length: &f64| (1.0..=MAX_CONTEXT_SIZE as f64).contains(length);
    stated
        .as_f64()
        .filter(is_usable)
        .map(|length| length as usize)
}

/// The first position of a model that no file names: RoBERTa's, if it has RoBERTa's special tokens.
pub(super) fn guess_first(vocabulary: &Vocabulary, template: &Template) -> u32 {
    let start = template.start().and_then(|id| vocabulary.token(id));
    let is_like_roberta = start == Some("<s>") && template.separator().is_some();
    match vocabulary.id("<pad>") {
        Some(pad_id) if is_like_roberta && pad_id <= HIGHEST_PAD_ID => pad_id + 1,
        _ => 0,
    }
}

/// The part of a `config.json` that describes the model of text.
#[derive(Clone, Copy)]
pub(super) struct TextModel<'a>(&'a Value);

impl<'a> TextModel<'a> {
    pub fn of(config: &'a Value) -> Self {
        let nested = config.get("text_config").filter(|part| part.is_object());
        Self(nested.unwrap_or(config))
    }

    fn is_among(self, model_types: &[&str]) -> bool {
        model_types.iter().any(|name| self.0["model_type"] == *name)
    }

    /// The positions that the model counts and gives to no token.
    fn reserved(self) -> u32 {
        let stated = self.0["pad_token_id"].as_u64();
        let stated = stated.filter(|&id| id < MAX_CONTEXT_SIZE as u64);
        match stated {
            _ if !self.is_among(&COUNTING_AFTER_PADDING) => 0,
            // MPNet's code ignores the stated id.
            Some(pad_id) if !self.is_among(&["mpnet"]) => pad_id as u32 + 1,
            _ => USUAL_PAD_ID + 1,
        }
    }

    /// `None` if the file names no model type.
    pub fn first_position(self) -> Option<u32> {
        self.0["model_type"].as_str()?;
        if self.is_among(&COUNTING_FROM_TWO) {
            return Some(2);
        }
        Some(self.reserved())
    }

    /// The tokens that its positions suffice for.
    pub fn length(self) -> Option<usize> {
        let counts = COUNT_KEYS.iter().map(|key| &self.0[key]);
        let count = counts.filter_map(usable_length).next()?;
        let tokens = count.saturating_sub(self.reserved() as usize);
        (tokens > 0).then_some(tokens)
    }

    /// Whether the model takes more tokens than its [`length`](Self::length): its positions are relative, or
    /// have been stretched.
    pub fn takes_longer_rows(self) -> bool {
        let config = self.0;
        // MPNet has absolute positions besides.
        let is_like_t5 =
            config["relative_attention_num_buckets"].is_number() && !self.is_among(&["mpnet"]);
        let is_like_deberta = config["position_biased_input"] == false;
        let has_alibi = config["position_embedding_type"] == "alibi";
        let is_stretched = ["rope_scaling", "rope_parameters"].iter().any(|key| {
            let scaling = &config[key];
            // A file that gives the original length apart states the stretched one as its own.
            let original = scaling["original_max_position_embeddings"].as_u64();
            let states_original = original.is_none() || original == config[COUNT_KEYS[0]].as_u64();
            states_original && scaling["factor"].as_f64() > Some(1.0)
        });
        is_like_t5 || is_like_deberta || has_alibi || is_stretched
    }
}
