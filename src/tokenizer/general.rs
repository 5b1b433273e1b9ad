//! Every other family of tokenizer, through the `tokenizers` crate. It splits text alone:
//! templates, truncation and padding are ours, as they are for WordPiece.

use std::sync::OnceLock;

use super::added::AddedToken;
use super::files::sections::Sections;
use super::tokens::{CONTINUES_WORD, Tokens, white_margins};
use crate::error::{Error, ErrorKind, Result, contain_panic};

pub(crate) struct General {
    pub sections: Sections,
    engine: tokenizers::Tokenizer,
    splitting_special: OnceLock<tokenizers::Tokenizer>,
}

impl General {
    pub fn new(sections: Sections, added: &[AddedToken]) -> Result<Self> {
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
            sections,
            engine,
            splitting_special: OnceLock::new(),
        })
    }

    pub fn tokenize(
        &self,
        text: &str,
        skip_special: bool,
        spans: bool,
        out: &mut Tokens,
        margins: Option<&mut Vec<[u32; 2]>>,
    ) -> Result<()> {
        let splitting = || {
            let mut engine = self.engine.clone();
            engine.set_encode_special_tokens(true);
            engine
        };
        let engine = if skip_special {
            self.splitting_special.get_or_init(splitting)
        } else {
            &self.engine
        };
        let encoding = contain_panic(ErrorKind::Data, || {
            if spans {
                engine.encode(text, false)
            } else {
                engine.encode_fast(text, false)
            }
            .map_err(Error::data)
        })?;
        out.ids.extend_from_slice(encoding.get_ids());
        if spans {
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
        }
        if let Some(margins) = margins {
            margins.extend(
                encoding
                    .get_tokens()
                    .iter()
                    .map(|token| white_margins(token)),
            );
        }
        Ok(())
    }

    pub fn for_each_word(
        &self,
        text: &str,
        skip_special: bool,
        mut emit: impl FnMut(&str),
    ) -> Result<()> {
        let mut tokens = Tokens::default();
        self.tokenize(text, skip_special, true, &mut tokens, None)?;
        let mut first = 0;
        for pieces in tokens.words.chunk_by(|_, next| next & CONTINUES_WORD != 0) {
            let start = tokens.offsets[first][0];
            let end = tokens.offsets[first + pieces.len() - 1][1];
            text.get(start as usize..end as usize)
                .map(str::trim)
                .filter(|word| !word.is_empty())
                .into_iter()
                .for_each(&mut emit);
            first += pieces.len();
        }
        Ok(())
    }

    pub fn decode(&self, ids: &[u32], skip_special: bool) -> Result<String> {
        contain_panic(ErrorKind::Data, || {
            self.engine.decode(ids, skip_special).map_err(Error::data)
        })
    }
}
