//! What a loader is asked to do.

use serde::{Deserialize, Serialize};

use super::division::{Earlier, Turn};
use crate::error::{Error, Result};
use crate::options::{choice, parse_bool, parse_count, unknown_option};
use crate::tokenizer::layout::MAX_CONTEXT_SIZE;
use crate::{Padding, Stores, Tokenizer};

choice! {
    /// What happens when the rows do not divide evenly among the ranks. Fewer rows than there are ranks
    /// are affected, and every rank gets the same number.
    #[derive(Default)]
    pub enum Remainder for "remainder" {
        /// The epoch's first rows come again.
        #[default]
        Repeat = "repeat",
        /// The epoch's last rows are left out.
        Drop = "drop",
    }
}

/// What 2 million tokens take in memory.
const ROW_GROUP_BYTES: u64 = 8 << 20;

/// How many rows are shuffled together. Its kind also tells which release's rules an epoch follows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Budget {
    #[serde(rename = "shuffle_bytes")]
    Bytes(u64),
    /// Only a state of version 1 or 2 has this.
    #[serde(rename = "shuffle_row_groups")]
    RowGroups(usize),
}

/// The options that decide which rows each batch holds. A saved state records them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Order {
    pub batch_size: usize,
    pub seed: Option<u64>,
    pub rank: usize,
    pub world_size: usize,
    pub worker: usize,
    pub num_workers: usize,
    pub remainder: Remainder,
    pub drop_last: bool,
    #[serde(flatten)]
    pub budget: Budget,
    pub group_by_length: bool,
}

impl Order {
    pub fn check(&self) -> Result<()> {
        const MOST: usize = 1 << 24;
        let row_groups = match self.budget {
            Budget::Bytes(0) => return Err(Error::usage("the shuffle needs a budget above 0")),
            Budget::Bytes(_) => 1,
            Budget::RowGroups(count) => count,
        };
        let counts = [
            ("batch_size", self.batch_size),
            ("world_size", self.world_size),
            ("num_workers", self.num_workers),
            ("shuffle_row_groups", row_groups),
        ];
        if let Some((name, count)) = counts
            .into_iter()
            .find(|(_, count)| !(1..=MOST).contains(count))
        {
            return Err(Error::usage(format!(
                "{name} must be from 1 to {MOST}, not {count}"
            )));
        }
        match [
            ("rank", self.rank, self.world_size),
            ("worker", self.worker, self.num_workers),
        ]
        .into_iter()
        .find(|(_, index, count)| index >= count)
        {
            Some((name, index, count)) => Err(Error::usage(format!(
                "{name} must be from 0 to {}, not {index}",
                count - 1
            ))),
            None => Ok(()),
        }
    }

    /// Whether it is that of a state of version 1 or 2.
    pub fn is_old(&self) -> bool {
        matches!(self.budget, Budget::RowGroups(_))
    }

    /// A stream is a stretch of the epoch that is cut into batches. A rank has one, whose batches its workers make in
    /// turn. In a state of version 1 or 2, each worker has one.
    pub fn streams_a_rank(&self) -> u64 {
        if self.is_old() {
            self.num_workers as u64
        } else {
            1
        }
    }

    /// The streams of all ranks.
    pub fn streams(&self) -> u64 {
        self.world_size as u64 * self.streams_a_rank()
    }

    /// This worker's stream among them.
    pub fn stream(&self) -> u64 {
        self.rank as u64 * self.streams_a_rank() + self.worker as u64 % self.streams_a_rank()
    }

    /// The order of the first worker of that stream.
    pub fn of_stream(&self, stream: u64) -> Self {
        Self {
            rank: (stream / self.streams_a_rank()) as usize,
            worker: (stream % self.streams_a_rank()) as usize,
            ..*self
        }
    }

    /// This worker's turn among those that share its stream.
    pub fn turn(&self) -> Turn {
        let among = self.num_workers as u64 / self.streams_a_rank();
        Turn {
            own: self.worker as u64 % among,
            among,
        }
    }

    /// This worker's turn among those of its rank.
    pub fn turn_in_rank(&self) -> Turn {
        Turn {
            own: self.worker as u64,
            among: self.num_workers as u64,
        }
    }

    /// The order of the first worker in an earlier division.
    pub fn divided_as(&self, earlier: &Earlier) -> Self {
        Self {
            batch_size: earlier.batch_size,
            world_size: earlier.world_size,
            num_workers: earlier.num_workers,
            rank: 0,
            worker: 0,
            ..*self
        }
    }
}

/// The options of a [`Loader`](super::Loader). By default it gives every row once, in order, as long as it is stored.
#[derive(Clone, Debug)]
pub struct LoaderOptions {
    pub(super) order: Order,
    pub(super) padding: Padding,
    pub(super) pad_to_multiple_of: usize,
    pub(super) pad_id: Option<u32>,
    mlm: Option<bool>,
    mlm_probability: Option<f64>,
    pub(super) whole_word_mask: bool,
    pub(super) mask_at_least_one: bool,
    pub(super) separate_documents: bool,
    pub(super) first_position: Option<u32>,
    pub(super) columns: Option<Vec<String>>,
    pub(super) tokenizer: Option<Tokenizer>,
    pub(super) stores: Stores,
}

impl LoaderOptions {
    /// The names that [`set`](Self::set) takes.
    pub const NAMES: &[&str] = &[
        "seed",
        "rank",
        "world_size",
        "remainder",
        "drop_last",
        "shuffle_bytes",
        "shuffle_row_groups",
        "group_by_length",
        "padding",
        "pad_to_multiple_of",
        "pad_id",
        "mlm",
        "mlm_probability",
        "whole_word_mask",
        "mask_at_least_one",
        "separate_documents",
        "first_position",
    ];

    /// Batches of `batch_size` rows.
    pub fn new(batch_size: usize) -> Self {
        let order = Order {
            batch_size,
            seed: None,
            rank: 0,
            world_size: 1,
            worker: 0,
            num_workers: 1,
            remainder: Remainder::default(),
            drop_last: false,
            budget: Budget::Bytes(256 << 20),
            group_by_length: false,
        };
        Self {
            order,
            padding: Padding::None,
            pad_to_multiple_of: 1,
            pad_id: None,
            mlm: None,
            mlm_probability: None,
            whole_word_mask: false,
            mask_at_least_one: false,
            separate_documents: false,
            first_position: None,
            columns: None,
            tokenizer: None,
            stores: Stores::new(),
        }
    }

    /// Shuffles, as a function of this seed and the epoch. All ranks must use the same seed.
    pub fn seed(mut self, seed: u64) -> Self {
        self.order.seed = Some(seed);
        self
    }

    /// Gives the share of process `rank` of `world_size`.
    pub fn rank(mut self, rank: usize, world_size: usize) -> Self {
        self.order.rank = rank;
        self.order.world_size = world_size;
        self
    }

    /// The rule for rows that do not divide evenly among the ranks.
    pub fn remainder(mut self, remainder: Remainder) -> Self {
        self.order.remainder = remainder;
        self
    }

    /// Leaves out a last batch that is not full.
    pub fn drop_last(mut self, yes: bool) -> Self {
        self.order.drop_last = yes;
        self
    }

    /// The memory for the rows that are shuffled together, without their padding. The default is 256 MiB.
    pub fn shuffle_bytes(mut self, bytes: u64) -> Self {
        self.order.budget = Budget::Bytes(bytes);
        self
    }

    /// The same budget, in full row groups of 2 million tokens, or 8 MiB.
    pub fn shuffle_row_groups(self, count: usize) -> Self {
        self.shuffle_bytes(ROW_GROUP_BYTES.saturating_mul(count as u64))
    }

    /// Puts rows of like length in one batch, which saves padding under [`Padding::Longest`].
    pub fn group_by_length(mut self, yes: bool) -> Self {
        self.order.group_by_length = yes;
        self
    }

    /// [`Padding::Longest`] drops stored padding and pads to the batch's longest row.
    /// [`Padding::MaxLength`] pads to the run's context size. [`Padding::None`] adds only what a batch of uneven rows needs.
    pub fn padding(mut self, padding: Padding) -> Self {
        self.padding = padding;
        self
    }

    /// Rounds each batch's length up.
    pub fn pad_to_multiple_of(mut self, tokens: usize) -> Self {
        self.pad_to_multiple_of = tokens;
        self
    }

    /// The id to pad with, for files that have no manifest to say it.
    pub fn pad_id(mut self, id: u32) -> Self {
        self.pad_id = Some(id);
        self
    }

    /// Masks 15% of the tokens for masked language modelling, and gives `labels`.
    pub fn mlm(mut self, yes: bool) -> Self {
        self.mlm = Some(yes);
        self
    }

    /// Masks this share of the tokens. Of those chosen, 80% become the mask token, 10% a random token, and 10% stay.
    pub fn mlm_probability(mut self, probability: f64) -> Self {
        self.mlm_probability = Some(probability);
        self
    }

    /// Makes masking choose all the pieces of a word, or none.
    pub fn whole_word_mask(mut self, yes: bool) -> Self {
        self.whole_word_mask = yes;
        self
    }

    /// Makes masking choose one token, or word, in each row where chance chose none, and not only in each batch.
    pub fn mask_at_least_one(mut self, yes: bool) -> Self {
        self.mask_at_least_one = yes;
        self
    }

    /// Gives each batch its [`documents`](super::Batch::documents), and `position_ids` that start again at each.
    pub fn separate_documents(mut self, yes: bool) -> Self {
        self.separate_documents = yes;
        self
    }

    /// Where `position_ids` start. The default is [the tokenizer's](Tokenizer::first_position).
    pub fn first_position(mut self, position: u32) -> Self {
        self.first_position = Some(position);
        self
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
    pub fn set(self, name: &str, value: &str) -> Result<Self> {
        let order = self.order;
        let not_a_number = || Error::usage(format!("{name} cannot be {value:?}"));
        Ok(match name {
            "seed" => self.seed(value.parse().map_err(|_| not_a_number())?),
            "rank" => self.rank(parse_count(name, value)?, order.world_size),
            "world_size" => self.rank(order.rank, parse_count(name, value)?),
            "remainder" => self.remainder(value.parse()?),
            "drop_last" => self.drop_last(parse_bool(name, value)?),
            "shuffle_bytes" => self.shuffle_bytes(parse_count(name, value)? as u64),
            "shuffle_row_groups" => self.shuffle_row_groups(parse_count(name, value)?),
            "group_by_length" => self.group_by_length(parse_bool(name, value)?),
            "padding" => self.padding(value.parse()?),
            "pad_to_multiple_of" => self.pad_to_multiple_of(parse_count(name, value)?),
            "pad_id" => self.pad_id(value.parse().map_err(|_| not_a_number())?),
            "mlm" => self.mlm(parse_bool(name, value)?),
            "mlm_probability" => self.mlm_probability(value.parse().map_err(|_| not_a_number())?),
            "whole_word_mask" => self.whole_word_mask(parse_bool(name, value)?),
            "mask_at_least_one" => self.mask_at_least_one(parse_bool(name, value)?),
            "separate_documents" => self.separate_documents(parse_bool(name, value)?),
            "first_position" => self.first_position(value.parse().map_err(|_| not_a_number())?),
            _ => return Err(unknown_option(name, Self::NAMES)),
        })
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
            _ => self.order.check(),
        }
    }
}
