//! Shards to training batches. `docs/loader.md` explains the order, the memory and resuming.
//!
//! ```no_run
//! use wordpiece_arrow::loader::{Loader, LoaderOptions};
//!
//! let loader = Loader::open("shards", LoaderOptions::new(32).seed(1).rank(0, 2))?;
//! for batch in loader.epoch(0)? {
//!     let batch = batch?;
//!     assert_eq!(batch.input_ids().len(), batch.num_rows() * batch.length());
//! }
//! # Ok::<(), wordpiece_arrow::Error>(())
//! ```

mod assemble;
mod batch;
mod block;
mod columns;
mod dataset;
mod division;
mod documents;
mod epoch;
mod feeder;
mod masking;
mod mixture;
mod old_order;
mod options;
mod order;
mod positions;
pub(crate) mod random;
mod reader;
mod schedule;
mod size;
mod source;
mod state;
mod text;
mod unpadded;
mod values;

use std::fmt;
use std::sync::Arc;

pub use self::batch::Batch;
use self::columns::TokenColumn;
use self::dataset::TrainingData;
use self::division::EpochDivision;
pub use self::documents::Documents;
use self::documents::Separation;
pub use self::epoch::{BatchStream, Batches};
use self::feeder::Feeder;
use self::masking::Masking;
pub use self::options::LoaderOptions;
use self::order::Order;
pub use self::order::Remainder;
use self::source::{DataGroup, rows_in};
pub use self::state::LoaderState;
use self::text::IDS;
use crate::error::{Error, ErrorKind, Result};
use crate::run::Run;
use crate::storage::runtime::block_on;
use crate::{Extra, Padding, Side, Tokenizer};

/// Reads a data set as batches, one epoch at a time. Clones are cheap.
#[derive(Clone)]
pub struct Loader {
    shared: Arc<LoaderCore>,
    order: Order,
}

struct LoaderCore {
    dataset: TrainingData,
    options: LoaderOptions,
    pad_id: Option<u32>,
    padding_side: Side,
    /// For each text, the length to which its rows are padded at least.
    least_lengths: Vec<usize>,
    masking: Option<Masking>,
    separation: Option<Separation>,
    /// Where positions start. `None` leaves stored ones as they are.
    first_position: Option<i32>,
    label_names: Option<Vec<String>>,
}

/// What the epoch of a state covers.
struct EpochExtent {
    groups: Vec<DataGroup>,
    order: Order,
    division: EpochDivision,
    /// The count of batches at which it ends for this worker, and for its rank.
    batches: u64,
    rank_batches: u64,
}

impl fmt::Debug for Loader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Loader")
            .field("rows", &self.num_rows())
            .field("order", &self.order)
            .finish_non_exhaustive()
    }
}

impl LoaderCore {
    fn new(mut dataset: TrainingData, options: LoaderOptions) -> Result<Self> {
        dataset.check_tokenizer(options.tokenizer.as_ref())?;
        let pad_of = |run: &Run| run.manifest.tokenizer.pad_id;
        let pad_id = options
            .pad_id
            .or(dataset.run().and_then(pad_of))
            .or(options.tokenizer.as_ref().and_then(Tokenizer::pad_id))
            .or(dataset.any_run().and_then(pad_of));
        let least_length = |columns: &Vec<TokenColumn>| match options.padding {
            Padding::MaxLength => dataset
                .context_size(&columns[IDS].name)
                .or(options.tokenizer.as_ref().map(Tokenizer::context_size))
                .ok_or_else(|| {
                    Error::usage(
                        "padding files without a manifest to max_length needs their tokenizer",
                    )
                }),
            _ => Ok(0),
        };
        let least_lengths = dataset
            .columns
            .texts
            .iter()
            .map(least_length)
            .collect::<Result<_>>()?;
        let has_positions = options.separate_documents || positions::are_stored(&dataset.columns);
        if options.first_position.is_some() && !has_positions {
            return Err(Error::usage(
                "first_position needs separate_documents, or a column position_ids",
            ));
        }
        let mut tokenizer = options.tokenizer.clone();
        if tokenizer.is_none() && (options.masked_share().is_some() || has_positions) {
            tokenizer = dataset.tokenizer()?;
        }
        // The positions that another tool has stored need not be a plain count.
        let counts_positions = options.separate_documents || dataset.any_run().is_some();
        let models_first = tokenizer.as_ref().map(Tokenizer::first_position);
        let first_position = options
            .first_position
            .or(models_first.filter(|_| counts_positions));
        let mask =
            |probability| Masking::new(probability, &options, &dataset.columns, tokenizer.as_ref());
        let masking = options.masked_share().map(mask).transpose()?;
        let mut separation = None;
        if options.separate_documents {
            separation = Some(Separation::new(&dataset, tokenizer.as_ref())?);
            dataset.columns.texts[0].retain(|column| column.name != Extra::PositionIds.name());
        }
        Ok(Self {
            padding_side: dataset.padding_side(),
            label_names: dataset.label_names()?,
            dataset,
            options,
            pad_id,
            least_lengths,
            masking,
            separation,
            first_position: first_position.map(|first| first as i32),
        })
    }
}

impl Loader {
    /// Opens the output folder of a finished job, on disk or on a store. Any other file, folder or
    /// glob is read as Parquet with a column `input_ids`.
    pub fn open(source: &str, options: LoaderOptions) -> Result<Self> {
        Self::join([source], options)
    }

    /// Opens several sources as one data set. They must have the same tokenizer, and the same columns to load.
    pub fn join(
        sources: impl IntoIterator<Item = impl Into<String>>,
        options: LoaderOptions,
    ) -> Result<Self> {
        Self::new(
            &Vec::from_iter(sources.into_iter().map(Into::into)),
            None,
            options,
        )
    }

    /// Mixes sources, each of which gives its weight's share of the rows.
    ///
    /// An epoch has as many rows as all sources together. Each source goes on where the epoch before left it, and
    /// starts again when it runs out. A mixture is always shuffled, by the seed 0 unless another is set.
    pub fn mix(
        sources: impl IntoIterator<Item = (impl Into<String>, f64)>,
        mut options: LoaderOptions,
    ) -> Result<Self> {
        let (names, weights): (Vec<String>, _) = sources
            .into_iter()
            .map(|(name, weight)| (name.into(), weight))
            .unzip();
        options.seed.get_or_insert(0);
        Self::new(&names, Some(weights), options)
    }

    fn new(names: &[String], weights: Option<Vec<f64>>, options: LoaderOptions) -> Result<Self> {
        options.check()?;
        let dataset = block_on(TrainingData::open(
            names,
            weights,
            options.columns.as_deref(),
            &options.stores,
        ))?;
        Ok(Self {
            order: options.order(),
            shared: Arc::new(LoaderCore::new(dataset, options)?),
        })
    }

    /// The loader of one of this rank's `num_workers` workers, which give the rank's batches in turn.
    pub fn worker(&self, worker: usize, num_workers: usize) -> Result<Self> {
        let order = Order {
            worker,
            num_workers,
            ..self.order
        };
        order.check().map(|()| Self {
            shared: Arc::clone(&self.shared),
            order,
        })
    }

    /// The rows of the whole data set.
    pub fn num_rows(&self) -> u64 {
        self.shared.dataset.rows()
    }

    /// The name of each class, in the order of their ids in `labels`. `None` if the labels have no names.
    pub fn label_names(&self) -> Option<&[String]> {
        self.shared.label_names.as_deref()
    }

    /// The tokenizer that wrote the shards. `None` for files from other tools.
    pub fn tokenizer(&self) -> Result<Option<Tokenizer>> {
        self.shared.dataset.tokenizer()
    }

    /// The batches of an epoch. Every rank has the same number, and a worker has its turns of those.
    pub fn num_batches(&self) -> u64 {
        let rows = schedule::rows_per_stream(self.num_rows(), &self.order);
        self.order
            .turn()
            .share_of(rows.div_ceil(self.order.batch_size as u64))
    }

    /// The count of [`batches`](LoaderState::batches) at which a state's epoch ends. It differs from
    /// [`num_batches`](Self::num_batches) if the run has been appended to since, or the state redistributed.
    pub fn num_batches_at(&self, state: &LoaderState) -> Result<u64> {
        Ok(self.extent_at(state)?.batches)
    }

    /// The same count for all of this rank's workers together.
    pub fn num_rank_batches_at(&self, state: &LoaderState) -> Result<u64> {
        Ok(self.extent_at(state)?.rank_batches)
    }

    fn extent_at(&self, state: &LoaderState) -> Result<EpochExtent> {
        let groups = self.shared.dataset.groups_at(&state.data);
        let groups = groups
            .ok_or_else(|| Error::new(ErrorKind::Conflict, "the state was saved on other data"))?;
        state.check_form()?;
        let order = state.order_for(self.order);
        let division = EpochDivision::new(rows_in(&groups), &state.earlier, &order)
            .ok_or_else(state::damaged_divisions)?;
        let batches = division.batches(&order);
        Ok(EpochExtent {
            batches: state.earlier_batches() + order.turn_in_rank().share_of(batches),
            rank_batches: state.earlier_batches() + batches,
            groups,
            order,
            division,
        })
    }

    /// The place at which an epoch starts.
    pub fn start_of(&self, epoch: u64) -> LoaderState {
        LoaderState::new(&self.shared.dataset.fingerprint(), self.order, epoch)
    }

    /// Starts an epoch.
    pub fn epoch(&self, epoch: u64) -> Result<Batches> {
        self.resume(&self.start_of(epoch))
    }

    /// Fails unless `state` was saved on this data, by a loader that orders rows as this one does.
    /// Its rank may differ, since all ranks go in step: one rank's checkpoint serves them all.
    pub fn check_state(&self, state: &LoaderState) -> Result<()> {
        self.checked_extent_at(state).map(drop)
    }

    fn checked_extent_at(&self, state: &LoaderState) -> Result<EpochExtent> {
        let extent = self.extent_at(state)?;
        state.check_order(extent.order)?;
        if state.batches > extent.batches {
            return Err(Error::data(format!(
                "the state is at batch {}, and an epoch has {}",
                state.batches, extent.batches
            )));
        }
        Ok(extent)
    }

    /// Makes a state for this loader from one that was saved with other ranks, workers or batch size. The rows
    /// that the epoch had left are divided among the new ranks, by the rule of [`Remainder`].
    ///
    /// `batches` is what each rank had taken since the epoch began, from its workers in turn. With one worker a
    /// rank, that is `state.batches()`. The new state counts on from there.
    pub fn redistribute(&self, state: &LoaderState, batches: u64) -> Result<LoaderState> {
        let redistributed = state.redistributed(batches, state.order_for(self.order))?;
        self.check_state(&redistributed)?;
        Ok(redistributed)
    }

    /// Goes on with the rest of an epoch, without reading what came before. Rows that have been appended
    /// since the state was saved are no part of it.
    pub fn resume(&self, state: &LoaderState) -> Result<Batches> {
        let EpochExtent {
            groups,
            order,
            division,
            ..
        } = self.checked_extent_at(state)?;
        let next = order
            .turn()
            .next_after(state.batches - state.earlier_batches());
        let feeder = Feeder {
            shared: Arc::clone(&self.shared),
            groups,
            epoch: state.epoch,
            order,
            first_order: division.first,
            stretches: division.rest_of(&order, next),
            first_batch: state.earlier_batches() + next,
        };
        Batches::start(feeder, state.with_order(order))
    }
}
