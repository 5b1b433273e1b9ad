//! Options checked against a tokenizer, and the arithmetic of truncation and windows.

use std::ops::Range;

use super::Tokenizer;
use super::prefix::Prefix;
use super::rows::{Pad, TokenRows};
use super::template::Slot;
use crate::error::{Error, Result};
use crate::options::{EncodeOptions, Extra, Padding, RowDefaults, Side, Truncation};

pub(crate) const MAX_CONTEXT_SIZE: usize = 1 << 24;

/// Where a text that is too long may be cut.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cuts {
    Anywhere,
    Words,
    Sentences,
}

impl Cuts {
    fn of(options: &EncodeOptions) -> Self {
        match (options.whole_sentences, options.whole_words) {
            (Some(true), _) => Self::Sentences,
            (_, true) => Self::Words,
            (_, false) => Self::Anywhere,
        }
    }
}

/// Everything about the shape of rows that is known before any text is seen.
#[derive(Clone, Debug)]
pub(crate) struct Layout {
    pub options: EncodeOptions,
    pub context_size: usize,
    /// As the options say, or else the tokenizer.
    pub in_force: RowDefaults,
    pub slots: Vec<Slot>,
    /// Its tokens are among the slots.
    pub prefix: Option<Prefix>,
    /// The tokens left for text, or `None` without truncation.
    pub budget: Option<usize>,
    pub cuts: Cuts,
    /// Whether offsets and words are tracked.
    pub spans: bool,
    /// Which of a row's texts its windows are excerpts of: the second, unless only the first is cut.
    pub described_text: usize,
    /// Whether each window notes where it lies in that text.
    pub notes_bounds: bool,
    /// Whether split words get a space that a text does not.
    pub spaces_words: bool,
    pub first_position: u32,
    pad: Pad,
}

impl Layout {
    pub fn new(tokenizer: &Tokenizer, options: &EncodeOptions, pairs: bool) -> Result<Self> {
        let refuse = |cause: String| Err(Error::usage(cause));
        let template = &tokenizer.0.template;
        let mut slots = if pairs {
            template.pair.clone()
        } else {
            template.single.clone()
        };
        if slots.is_empty() {
            return refuse("this tokenizer has no template for pairs of texts".into());
        }
        slots.retain(|slot| options.add_special_tokens || matches!(slot, Slot::Text { .. }));
        let prefix = options.prefix.as_deref().filter(|text| !text.is_empty());
        let prefix = prefix
            .map(|text| Prefix::new(tokenizer, options, text))
            .transpose()?;
        if let Some(prefix) = &prefix {
            prefix.insert_into(&mut slots);
        }
        let specials = slots.len() - 1 - usize::from(pairs);
        let context_size = options.context_size.unwrap_or(tokenizer.context_size());
        if !(specials.max(1)..=MAX_CONTEXT_SIZE).contains(&context_size) {
            let least = specials.max(1);
            let included = if prefix.is_some() {
                "special tokens and prefix"
            } else {
                "special tokens"
            };
            return refuse(format!(
                "the context size must be from {least} to {MAX_CONTEXT_SIZE}, {included} included, not {context_size}"
            ));
        }
        let budget = (options.truncation != Truncation::None).then_some(context_size - specials);
        if options.truncation == Truncation::OnlySecond && !pairs {
            return refuse(
                "⟦truncation=only_second⟧ needs a second text; give a pair or choose another truncation".into(),
            );
        }
        match (options.overlap, budget) {
            (Some(_), None) => {
                return refuse(
                    "an overlap needs truncation, which is what cuts the windows".into(),
                );
            }
            (Some(overlap), Some(budget)) if overlap >= budget => {
                return refuse(format!(
                    "an overlap of {overlap} never advances: a context size of {context_size} leaves {budget} tokens \
                     for text; lower the overlap or raise the context size"
                ));
            }
            _ => {}
        }
        let in_force = tokenizer.0.defaults.under(options);
        let cuts = Cuts::of(options);
        if cuts != Cuts::Anywhere && in_force.truncation_side == Side::Left {
            return refuse(
                "⟦whole_words⟧ and ⟦whole_sentences⟧ work with ⟦truncation_side=right⟧ alone"
                    .into(),
            );
        }
        let spans = cuts != Cuts::Anywhere
            || options.wants(Extra::OffsetMapping)
            || options.wants(Extra::WordIds);
        let pad = Self::check_padding(tokenizer, options, context_size)?;
        Ok(Self {
            options: options.clone(),
            context_size,
            in_force,
            slots,
            prefix,
            budget,
            cuts,
            spans,
            described_text: usize::from(pairs && options.truncation != Truncation::OnlyFirst),
            notes_bounds: false,
            spaces_words: tokenizer.spaces_split_words(),
            first_position: tokenizer.first_position(),
            pad,
        })
    }

    /// Makes each window note where it lies in its text. The options must have an overlap.
    pub fn note_bounds(&mut self) {
        self.spans = true;
        self.notes_bounds = true;
    }

    fn check_padding(
        tokenizer: &Tokenizer,
        options: &EncodeOptions,
        context_size: usize,
    ) -> Result<Pad> {
        let multiple = options.pad_to_multiple_of.unwrap_or(1);
        if options.padding.unwrap_or_default() == Padding::None && multiple == 1 {
            return Ok(Pad::NONE);
        }
        let bounded = options.truncation != Truncation::None
            || options.padding.unwrap_or_default() == Padding::MaxLength;
        if !(1..=MAX_CONTEXT_SIZE).contains(&multiple)
            || (bounded && !context_size.is_multiple_of(multiple))
        {
            return Err(Error::usage(format!(
                "⟦pad_to_multiple_of⟧ must divide the context size of {context_size}; {multiple} does not"
            )));
        }
        let id = tokenizer.pad_id().ok_or_else(|| {
            Error::usage("this tokenizer has no padding token; name one with ⟦pad_token⟧, or pass ⟦padding=none⟧")
        })?;
        let at_least = if options.padding.unwrap_or_default() == Padding::MaxLength {
            context_size
        } else {
            0
        };
        Ok(Pad {
            id,
            side: tokenizer.0.defaults.under(options).padding_side,
            at_least,
            multiple,
        })
    }

    /// The padding of these rows.
    pub fn pad(&self, rows: &TokenRows) -> Pad {
        match self.options.padding.unwrap_or_default() {
            Padding::Longest => Pad {
                at_least: rows.longest(),
                ..self.pad
            },
            _ => self.pad,
        }
    }

    /// How many tokens of each text fit. A text that is absent has length 0.
    pub fn share(&self, lengths: [usize; 2], pair: bool) -> Result<[usize; 2]> {
        let Some(budget) = self
            .budget
            .filter(|&budget| lengths[0] + lengths[1] > budget)
        else {
            return Ok(lengths);
        };
        if !pair || budget == 0 {
            return Ok([budget, 0]);
        }
        let cut = match self.options.truncation {
            Truncation::OnlyFirst => 0,
            Truncation::OnlySecond => 1,
            // The longer text gets the odd token, and the second does in a tie.
            _ => usize::from(lengths[0] <= lengths[1]),
        };
        let whole = lengths[1 - cut];
        let kept = if self.options.truncation == Truncation::LongestFirst {
            whole.min(budget / 2)
        } else {
            whole
        };
        if kept >= budget {
            return Err(self.no_room(1 - cut));
        }
        let mut shares = [kept; 2];
        shares[cut] = budget - kept;
        Ok(shares)
    }

    fn no_room(&self, crowding: usize) -> Error {
        let [crowding, crowded] = if crowding == 0 {
            ["first", "second"]
        } else {
            ["second", "first"]
        };
        let overlap = self.options.overlap.map_or(String::new(), |overlap| {
            format!(" with an overlap of {overlap}")
        });
        Error::data(format!(
            "the {crowding} text leaves no room for the {crowded} in a context size of {}{overlap}; \
             raise the context size, or shorten the {crowding} text",
            self.context_size
        ))
    }

    /// Fails if the windows of a text, which get `share` of its `length` tokens, would be all overlap.
    pub fn check_advances(&self, sequence: usize, length: usize, share: usize) -> Result<()> {
        match self.options.overlap {
            Some(overlap) if share < length && overlap >= share => Err(self.no_room(1 - sequence)),
            _ => Ok(()),
        }
    }

    /// Appends the stretches of one text's `length` tokens that rows will hold, if cuts may fall anywhere.
    pub fn even_windows(&self, length: usize, share: usize, windows: &mut Vec<Range<usize>>) {
        let mut start = 0;
        loop {
            let end = length.min(start + share);
            windows.push(match self.in_force.truncation_side {
                Side::Right => start..end,
                Side::Left => length - end..length - start,
            });
            match self.options.overlap {
                Some(overlap) if end < length => start = end - overlap,
                _ => return,
            }
        }
    }
}
