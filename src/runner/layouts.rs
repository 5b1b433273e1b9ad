//! How a job lays out its rows, by its settings and its tokenizer.

use super::options::JobSettings;
use super::validation::validate;
use crate::error::{Error, Result};
use crate::options::{EncodeOptions, Truncation};
use crate::tokenizer::Tokenizer;
use crate::tokenizer::layout::Layout;
use crate::tokenizer::rows::{Pad, TokenRows};

pub(crate) struct RowLayouts {
    /// One for each text column. When packing, documents are encoded whole, and cut afterwards.
    pub texts: Vec<Layout>,
    /// That of the first text without truncation, in which a target can find all tokens of a span.
    pub uncut: Layout,
    pub pad: Pad,
    pub context_size: usize,
    /// What the job puts after each packed document.
    pub end_id: Option<u32>,
}

impl RowLayouts {
    /// Refuses what can never work, before any data is read.
    pub fn new(settings: &JobSettings, tokenizer: &Tokenizer) -> Result<Self> {
        validate(settings)?;
        let has_pairs = settings.pair_column.is_some();
        let rows = Layout::new(tokenizer, &settings.options, has_pairs)?;
        let mut options = settings.options.clone();
        if settings.pack {
            options = options.truncation(Truncation::None);
        }
        let mut texts = Vec::new();
        for text in 0..settings.text_count() {
            let prefix = settings.prefixes.get(text).or(settings.prefixes.first());
            let prefix = prefix.map_or("", String::as_str);
            texts.push(layout_of(settings, tokenizer, &options, prefix)?);
        }

        Ok(Self {
            texts,
            uncut: uncut_layout(settings, tokenizer)?,
            pad: rows.pad(&TokenRows::default()),
            context_size: rows.context_size,
            end_id: end_id(settings, tokenizer)?,
        })
    }
}

/// Spaces and positions follow the stored settings, which may differ from what the tokenizer would choose today.
fn layout_of(
    settings: &JobSettings,
    tokenizer: &Tokenizer,
    options: &EncodeOptions,
    prefix: &str,
) -> Result<Layout> {
    let has_pairs = settings.pair_column.is_some();
    let mut layout = Layout::with_prefix(tokenizer, options, has_pairs, prefix)?;
    layout.spaces_words = settings.space_split_words;
    layout.first_position = settings.first_position.unwrap_or(0);
    Ok(layout)
}

fn end_id(settings: &JobSettings, tokenizer: &Tokenizer) -> Result<Option<u32>> {
    let Some(token) = &settings.end_token else {
        return Ok(None);
    };
    if !settings.pack {
        return Err(Error::usage(
            "⟦end_token⟧ ends packed documents; pass ⟦pack=true⟧ too",
        ));
    }
    if let Some(own) = tokenizer
        .separator_token()
        .filter(|_| settings.options.add_special_tokens)
    {
        return Err(Error::usage(format!(
            "this tokenizer ends each text with {own:?} already; drop ⟦end_token⟧, or change that token with ⟦separator_token⟧"
        )));
    }
    let id = tokenizer.token_to_id(token).ok_or_else(|| {
        Error::usage(format!(
            "the vocabulary lacks the end token {token:?}; name one that it has with ⟦end_token⟧"
        ))
    })?;
    Ok(Some(id))
}

fn uncut_layout(settings: &JobSettings, tokenizer: &Tokenizer) -> Result<Layout> {
    let mut options = settings.options.clone().truncation(Truncation::None);
    options.overlap = None;
    options.whole_words = false;
    let prefix = settings.prefixes.first().map_or("", String::as_str);
    let mut layout = layout_of(settings, tokenizer, &options, prefix)?;
    layout.spans = true;
    Ok(layout)
}
