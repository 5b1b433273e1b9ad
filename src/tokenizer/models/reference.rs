//! Every shape that we do not run ourselves, through the `tokenizers` crate. It splits text alone:
//! templates, truncation and padding are ours.

use std::sync::OnceLock;

use tokenizers::PreTokenizerWrapper;

use crate::error::{Error, ErrorKind, Result, contain_panic};
use crate::tokenizer::added::AddedToken;
use crate::tokenizer::files::sections::Sections;
use crate::tokenizer::tokens::{CONTINUES_WORD, OwnMargins, Tokens, white_margins};

/// The crate takes about this many times a text's size, and aborts if it cannot have that.
const MEMORY_FACTOR: usize = 150;
const MOST_TEXT_BYTES: usize = 32 << 20;
const SURELY_HELD_BYTES: usize = 1 << 20;

fn check_size(text: &str) -> Result<()> {
    let has_memory = || {
        let mut probe = Vec::<u8>::new();
        let is_granted = probe.try_reserve_exact(MEMORY_FACTOR * text.len()).is_ok();
        // Otherwise the compiler may drop an allocation that nothing uses.
        std::hint::black_box(probe);
        is_granted
    };
    if text.len() <= SURELY_HELD_BYTES || (text.len() <= MOST_TEXT_BYTES && has_memory()) {
        return Ok(());
    }
    Err(Error::data(format!(
        "this tokenizer runs on the tokenizers crate, which needs {MEMORY_FACTOR} times a text's size in memory, \
         and takes {} MiB at most; split the row",
        MOST_TEXT_BYTES >> 20
    )))
}

pub(in crate::tokenizer) struct Reference {
    /// What the native engine lacks.
    pub reason: String,
    pub sections: Sections,
    engine: tokenizers::Tokenizer,
    /// By whether special tokens are plain text, and whether a space is added.
    variants: [[OnceLock<tokenizers::Tokenizer>; 2]; 2],
}

impl Reference {
    pub fn new(sections: Sections, added: &[AddedToken], reason: String) -> Result<Self> {
        let Sections {
            normalizer,
            pre_tokenizer,
            decoder,
            model,
        } = &sections;
        let bare = format!(
            "{{\"added_tokens\":{},\"normalizer\":{normalizer},\"pre_tokenizer\":{pre_tokenizer},\
             \"decoder\":{decoder},\"model\":{model}}}",
            serde_json::json!(added)
        );
        let engine: tokenizers::Tokenizer = contain_panic(ErrorKind::Tokenizer, || {
            bare.parse()
                .map_err(|error| Error::tokenizer(format!("the tokenizer is not valid: {error}")))
        })?;
        if let Some(token) = added
            .iter()
            .find(|token| engine.token_to_id(&token.content) != Some(token.id))
        {
            return Err(Error::tokenizer(format!(
                "the added token {:?} cannot have id {}: the ids below it have gaps",
                token.content, token.id
            )));
        }
        Ok(Self {
            reason,
            sections,
            engine,
            variants: Default::default(),
        })
    }

    fn variant(&self, skip_special: bool, adds_space: bool) -> Result<&tokenizers::Tokenizer> {
        if !skip_special && !adds_space {
            return Ok(&self.engine);
        }
        let variant = &self.variants[usize::from(skip_special)][usize::from(adds_space)];
        if let Some(engine) = variant.get() {
            return Ok(engine);
        }
        let mut engine = self.engine.clone();
        engine.set_encode_special_tokens(skip_special);
        if adds_space {
            let mut sections = self.sections.clone();
            sections.set_prefix_space(true).map_err(Error::tokenizer)?;
            let steps: PreTokenizerWrapper =
                serde_json::from_str(&sections.pre_tokenizer).map_err(Error::tokenizer)?;
            engine.with_pre_tokenizer(Some(steps));
        }
        Ok(variant.get_or_init(|| engine))
    }

    pub fn tokenize<const SPANS: bool>(
        &self,
        text: &str,
        skip_special: bool,
        adds_space: bool,
        out: &mut Tokens,
    ) -> Result<()> {
        check_size(text)?;
        let start = out.len();
        let engine = self.variant(skip_special, adds_space)?;
        let encoding = contain_panic(ErrorKind::Data, || {
            if SPANS {
                engine.encode(text, false)
            } else {
                engine.encode_fast(text, false)
            }
            .map_err(Error::data)
        })?;
        out.ids.extend_from_slice(encoding.get_ids());
        if SPANS {
            let within = |offset: usize| offset.min(text.len()) as u32;
            out.offsets.extend(
                encoding
                    .get_offsets()
                    .iter()
                    .map(|&(start, end)| [within(start), within(end)]),
            );
            let mut previous = None;
            out.words
                .extend(encoding.get_word_ids().iter().map(|&word| {
                    word.unwrap_or(0)
                        | if std::mem::replace(&mut previous, word) == word {
                            CONTINUES_WORD
                        } else {
                            0
                        }
                }));
            let margins = encoding
                .get_tokens()
                .iter()
                .map(|token| white_margins(token));
            out.own_margins.extend(
                (start..)
                    .zip(margins)
                    .map(|(index, margins)| OwnMargins { index, margins }),
            );
        }
        Ok(())
    }

    pub fn decode(&self, ids: &[u32], skip_special: bool) -> Result<String> {
        contain_panic(ErrorKind::Data, || {
            self.engine.decode(ids, skip_special).map_err(Error::data)
        })
    }
}
