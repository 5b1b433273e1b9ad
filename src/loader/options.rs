//! What a loader is asked to do.

use super::order::{Budget, Order, Remainder};
use crate::error::{Error, Result};
use crate::options::{Form, Value, options, parse_size, unknown_option};
use crate::tokenizer::layout::MAX_CONTEXT_SIZE;
use crate::{Padding, Stores, Tokenizer};

/// What 2 million tokens take in memory.
const ROW_GROUP_BYTES: u64 = 8 << 20;

options! {
    /// The options of a [`Loader`](super::Loader). By default it gives every row once, in order, as long as it is
    /// stored, in batches of 32.
    #[derive(Clone, Debug)]
    pub struct LoaderOptions, built by LoaderOptions {
        /// Shuffles, as a function of this seed and the epoch. All ranks must use the same seed.
        seed: Option<u64> => in_signature();
        /// The rule for rows that do not divide evenly among the ranks.
        remainder: Remainder;
        /// Leaves out a last batch that is not full.
        drop_last: bool;
        /// The memory for the rows that are shuffled together, without their padding. The default is 256 MiB.
        shuffle_bytes: u64 = 256 << 20, by parse_size => form(Form::Size);
        /// Puts rows of like length in one batch, which saves padding under [`Padding::Longest`].
        group_by_length: bool;
        /// [`Padding::Longest`] drops stored padding and pads to the batch's longest row. [`Padding::MaxLength`]
        /// pads to the run's context size. [`Padding::None`] adds only what a batch of uneven rows needs.
        padding: Padding;
        /// Rounds each batch's length up.
        pad_to_multiple_of: usize = 1;
        /// The id to pad with, for files that have no manifest to say it.
        pad_id: Option<u32>;
        /// Masks 15% of the tokens for masked language modelling, and gives `labels`.
        mlm: Option<bool>;
        /// Masks this share of the tokens. Of those chosen, 80% become the mask token, 10% a random token, and 10%
        /// stay.
        mlm_probability: Option<f64>;
        /// Makes masking choose all the pieces of a word, or none.
        whole_word_mask: bool;
        /// Makes masking choose one token, or word, in each row where chance chose none, and not only in each batch.
        mask_at_least_one: bool;
        /// Gives each batch its [`documents`](super::Batch::documents), and `position_ids` that start again at each.
        separate_documents: bool => in_signature();
        /// Where `position_ids` start. The default is [the tokenizer's](Tokenizer::first_position).
        first_position: Option<u32>;
    }
    others {
        batch_size: usize = 32;
        rank: usize;
        world_size: usize = 1;
        columns: Option<Vec<String>>;
        tokenizer: Option<Tokenizer>;
        stores: Stores = Stores::new();
    }
    by_hand {
        /// This process's number.
        rank: usize => in_signature();
        /// The number of processes.
        world_size: usize => in_signature();
        /// `shuffle_bytes`, in full row groups.
        shuffle_row_groups: usize;
    }
}

impl LoaderOptions {
    /// Batches of `batch_size` rows.
    pub fn new(batch_size: usize) -> Self {
        Self {
            batch_size,
            ..Self::default()
        }
    }

    /// Gives the share of process `rank` of `world_size`.
    pub fn rank(mut self, rank: usize, world_size: usize) -> Self {
        self.rank = rank;
        self.world_size = world_size;
        self
    }

    /// States [`shuffle_bytes`](Self::shuffle_bytes) in full row groups of 2 million tokens, or 8 MiB.
    pub fn shuffle_row_groups(self, count: usize) -> Self {
        self.shuffle_bytes(ROW_GROUP_BYTES.saturating_mul(count as u64))
    }

    /// Reads only these columns besides the three model inputs. The default is all.
    pub fn columns(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.columns = Some(names.into_iter().map(Into::into).collect());
        self
    }

    /// The model's tokenizer. A run that another tokenizer wrote is refused. For files without a
    /// manifest it supplies the padding and mask tokens.
    pub fn tokenizer(mut self, tokenizer: Tokenizer) -> Self {
        self.tokenizer = Some(tokenizer);
        self
    }

    /// Your own client for the store of the shards.
    pub fn stores(mut self, stores: Stores) -> Self {
        self.stores = stores;
        self
    }

    /// Sets an option by name, from its text.
    pub fn set(mut self, name: &str, value: &str) -> Result<Self> {
        let count = || usize::parse(name, value);
        match name {
            "rank" => self.rank = count()?,
            "world_size" => self.world_size = count()?,
            "shuffle_row_groups" => self = self.shuffle_row_groups(count()?),
            _ if self.assign(name, value)? => {}
            _ => return Err(unknown_option(name, &[Self::NAMES])),
        }
        Ok(self)
    }

    /// The order of a rank without workers.
    pub(super) fn order(&self) -> Order {
        Order {
            batch_size: self.batch_size,
            seed: self.seed,
            rank: self.rank,
            world_size: self.world_size,
            worker: 0,
            num_workers: 1,
            remainder: self.remainder,
            drop_last: self.drop_last,
            budget: Budget::Bytes(self.shuffle_bytes),
            group_by_length: self.group_by_length,
        }
    }

    /// The share of tokens to mask, if any. An explicit `mlm(false)` wins over a probability.
    pub(super) fn masked_share(&self) -> Option<f64> {
        self.mlm
            .unwrap_or(self.mlm_probability.is_some())
            .then(|| self.mlm_probability.unwrap_or(0.15))
    }

    pub(super) fn check(&self) -> Result<()> {
        match self.masked_share() {
            Some(probability) if !(0.0..=1.0).contains(&probability) => Err(Error::usage(format!(
                "mlm_probability must be from 0 to 1, not {probability}"
            ))),
            None if self.whole_word_mask => Err(Error::usage("whole_word_mask needs mlm")),
            None if self.mask_at_least_one => Err(Error::usage("mask_at_least_one needs mlm")),

            _ if self.first_position > Some(MAX_CONTEXT_SIZE as u32) => Err(Error::usage(format!(
                "first_position may be {MAX_CONTEXT_SIZE} at most"
            ))),
            _ if !(1..=MAX_CONTEXT_SIZE).contains(&self.pad_to_multiple_of) => Err(Error::usage(
                format!("pad_to_multiple_of must be from 1 to {MAX_CONTEXT_SIZE}"),
            )),
            _ => self.order().check(),
        }
    }
}
