//! How a job lays out its rows, by its settings and its tokenizer.

use super::options::JobSettings;
use super::validation::validate;
use crate::error::{Error, Result};
use crate::options::{EncodeOptions, Padding, Truncation};
use crate::tokenizer::Tokenizer;
use crate::tokenizer::layout::Layout;
use crate::tokenizer::rows::{Pad, TokenRows};
use crate::tokenizer::template::Slot;

pub(crate) struct RowLayouts {
    /// One for each text column. When packing, documents are encoded whole or as windows, and joined afterwards.
    pub texts: Vec<Layout>,
    /// That of the first text without truncation, in which a target can find all tokens of a span.
    pub uncut: Layout,
    /// For each text column, the padding and the context size of the rows in the shards.
    pub pads: Vec<Pad>,
    pub context_sizes: Vec<usize>,
    /// What the job puts after each packed document, or each of its windows.
    pub end_id: Option<u32>,
}

impl RowLayouts {
    /// Refuses what can never work, before any data is read.
    pub fn new(settings: &JobSettings, tokenizer: &Tokenizer) -> Result<Self> {
        validate(settings)?;
        let layout = |text| layout_of(settings, tokenizer, &options_of(settings, text));
        let mut texts: Vec<Layout> = (0..settings.text_count())
            .map(layout)
            .collect::<Result<_>>()?;
        let pads = texts
            .iter()
            .map(|text| text.pad(&TokenRows::default()))
            .collect();
        let context_sizes = texts.iter().map(|text| text.context_size).collect();
        let end_id = end_id(settings, tokenizer)?;
        if settings.pack {
            texts[0] = document_layout(settings, tokenizer, &texts[0], end_id)?;
        }
        if settings.describes_windows() {
            texts[0].note_bounds();
        }
        Ok(Self {
            texts,
            uncut: uncut_layout(settings, tokenizer)?,
            pads,
            context_sizes,
            end_id,
        })
    }
}

/// The options of the text column of this index.
fn options_of(settings: &JobSettings, text: usize) -> EncodeOptions {
    let mut options = settings.options.clone();
    options.prefix = settings
        .prefixes
        .get(text)
        .or(settings.prefixes.first())
        .cloned();
    if let Some(sizes) = &settings.context_sizes {
        options.context_size = Some(sizes[text]);
    }
    options
}

/// Spaces and positions follow the stored settings, which may differ from what the tokenizer would choose today.
fn layout_of(
    settings: &JobSettings,
    tokenizer: &Tokenizer,
    options: &EncodeOptions,
) -> Result<Layout> {
    let mut layout = Layout::new(tokenizer, options, settings.pair_column.is_some())?;
    layout.spaces_words = settings.space_split_words;
    layout.first_position = settings.first_position.unwrap_or(0);
    Ok(layout)
}

/// How the documents are encoded that are then packed into `rows`.
fn document_layout(
    settings: &JobSettings,
    tokenizer: &Tokenizer,
    rows: &Layout,
    end_id: Option<u32>,
) -> Result<Layout> {
    let mut options = rows.options.clone().padding(Padding::None);
    options.pad_to_multiple_of = None;
    if options.overlap.is_none() {
        return layout_of(settings, tokenizer, &options.truncation(Truncation::None));
    }
    let end = end_id.map(|id| Slot::Special { id, type_id: 0 });
    let size = rows.context_size - end.iter().len();
    let mut layout = layout_of(settings, tokenizer, &options.context_size(size))?;
    layout.slots.extend(end);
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
    let mut options = options_of(settings, 0).truncation(Truncation::None);
    options.overlap = None;
    options.whole_words = false;
    options.whole_sentences = None;
    let mut layout = layout_of(settings, tokenizer, &options)?;
    layout.spans = true;
    Ok(layout)
}
