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

mod batch;
mod block;
mod dataset;
mod epoch;
mod masking;
mod options;
pub(crate) mod random;
mod schedule;
mod state;
mod values;

use std::fmt;
use std::sync::Arc;

pub use self::batch::Batch;
use self::dataset::{DataGroup, Dataset, rows_in};
pub use self::epoch::{BatchStream, Batches};
use self::masking::Masking;
use self::options::Order;
pub use self::options::{LoaderOptions, Remainder};
pub use self::state::LoaderState;
use crate::error::{Error, ErrorKind, Result};
use crate::kernels::columns::LABELS;
use crate::runtime::block_on;
use crate::shards::Run;
use crate::{Extra, Padding, Side, Tokenizer};

/// Reads a data set as batches, one epoch at a time. Clones are cheap.
#[derive(Clone)]
pub struct Loader {
    shared: Arc<Shared>,
    order: Order,
}

struct Shared {
    dataset: Dataset,
    options: LoaderOptions,
    pad_id: Option<u32>,
    padding_side: Side,
    least_length: usize,
    masking: Option<Masking>,
}

impl fmt::Debug for Loader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Loader")
            .field("rows", &self.num_rows())
            .field("order", &self.order)
            .finish_non_exhaustive()
    }
}

fn masking(dataset: &Dataset, options: &LoaderOptions, probability: f64) -> Result<Masking> {
    let has = |name: &str| {
        dataset
            .token_columns
            .iter()
            .any(|column| column.name == name)
            || dataset.other_columns.iter().any(|other| other.name == name)
    };
    if has(LABELS) {
        return Err(Error::usage(
            "masking makes labels, and the data has a column of that name; leave it out of the columns to load",
        ));
    }
    let tokenizer = match (&options.tokenizer, dataset.any_run()) {
        (Some(tokenizer), _) => tokenizer.clone(),
        (None, Some(run)) => run.tokenizer()?,
        (None, None) => {
            return Err(Error::usage(
                "masking files without a manifest needs their tokenizer",
            ));
        }
    };
    Masking::new(
        &tokenizer,
        probability,
        options.whole_word_mask,
        has(Extra::WordIds.name()),
    )
}

impl Loader {
    /// Opens the output folder of a finished job, on disk or on a store. Any other file, folder or
    /// glob is read as Parquet with a column `input_ids`.
    pub fn open(source: &str, options: LoaderOptions) -> Result<Self> {
        options.check()?;
        let dataset = block_on(Dataset::open(
            source,
            options.columns.as_deref(),
            &options.stores,
        ))?;
        dataset.check_tokenizer(options.tokenizer.as_ref())?;
        let pad_of = |run: &Run| run.manifest.tokenizer.pad_id;
        let pad_id = options
            .pad_id
            .or(dataset.run.as_ref().and_then(pad_of))
            .or(options.tokenizer.as_ref().and_then(Tokenizer::pad_id))
            .or(dataset.any_run().and_then(pad_of));
        let context_size = dataset
            .context_size()
            .or(options.tokenizer.as_ref().map(Tokenizer::context_size));
        let least_length = match options.padding {
            Padding::MaxLength => context_size.ok_or_else(|| {
                Error::usage("padding files without a manifest to max_length needs their tokenizer")
            })?,
            _ => 0,
        };
        let masking = options
            .masked_share()
            .map(|probability| masking(&dataset, &options, probability))
            .transpose()?;
        Ok(Self {
            order: options.order,
            shared: Arc::new(Shared {
                padding_side: dataset.padding_side(),
                dataset,
                options,
                pad_id,
                least_length,
                masking,
            }),
        })
    }

    /// The loader of one of this rank's `num_workers` workers.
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
        rows_in(&self.shared.dataset.groups)
    }

    /// The batches of an epoch, which is the same number on every rank and worker.
    pub fn num_batches(&self) -> u64 {
        self.batches_of(&self.shared.dataset.groups)
    }

    /// The batches of a state's epoch. They are fewer if the run has been appended to since.
    pub fn num_batches_at(&self, state: &LoaderState) -> Result<u64> {
        Ok(self.batches_of(self.groups_at(state)?))
    }

    fn batches_of(&self, groups: &[DataGroup]) -> u64 {
        schedule::rows_per_worker(rows_in(groups), &self.order)
            .div_ceil(self.order.batch_size as u64)
    }

    fn groups_at(&self, state: &LoaderState) -> Result<&[DataGroup]> {
        let groups = self.shared.dataset.groups_at(&state.data);
        groups.ok_or_else(|| Error::new(ErrorKind::Conflict, "the state was saved on other data"))
    }

    /// The place at which an epoch starts.
    pub fn start_of(&self, epoch: u64) -> LoaderState {
        LoaderState::new(&self.shared.dataset.fingerprint, self.order, epoch)
    }

    /// Starts an epoch.
    pub fn epoch(&self, epoch: u64) -> Result<Batches> {
        self.resume(&self.start_of(epoch))
    }

    /// Fails unless `state` was saved on this data, by a loader that orders rows as this one does.
    /// Its rank may differ, since all ranks go in step: one rank's checkpoint serves them all.
    pub fn check_state(&self, state: &LoaderState) -> Result<()> {
        state.check_version()?;
        let batches = self.num_batches_at(state)?;
        state.check_order(self.order)?;
        if state.batches > batches {
            return Err(Error::data(format!(
                "the state is at batch {}, and an epoch has {batches}",
                state.batches
            )));
        }
        Ok(())
    }

    /// Goes on with the rest of an epoch, without reading what came before. Rows that have been appended
    /// since the state was saved are no part of it.
    pub fn resume(&self, state: &LoaderState) -> Result<Batches> {
        self.check_state(state)?;
        let groups = self.groups_at(state)?.len();
        let own = LoaderState::new(&state.data, self.order, state.epoch).after(state.batches);
        Batches::start(Arc::clone(&self.shared), groups, self.order, own)
    }
}
