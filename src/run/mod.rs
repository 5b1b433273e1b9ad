//! A run's folder, whose state is the latest of its numbered commits. `docs/design.md` draws the states and
//! says why no job can harm another, and `docs/formats.md` specifies the files.

mod finished;
#[cfg(feature = "runner")]
mod folder;
pub(crate) mod label_names;
mod layout;
mod log;
pub(crate) mod manifest;
mod migrate;
#[cfg(feature = "runner")]
mod moving;
#[cfg(feature = "runner")]
pub(crate) mod plan;
#[cfg(feature = "runner")]
mod reads;
mod seal;
#[cfg(feature = "runner")]
pub(crate) mod sink;
pub(crate) mod splits;
mod state;
#[cfg(feature = "runner")]
mod sweep;
#[cfg(feature = "runner")]
mod unit_files;
mod verify;
#[cfg(feature = "runner")]
mod writer;

pub use self::finished::Run;
pub(crate) use self::finished::{
    ShardFile, check_shows_one_run, explain_absence, no_run, other_tokenizer, split_runs,
    stored_tokenizer, tokenizer_folder,
};
#[cfg(feature = "runner")]
pub(crate) use self::folder::{Basis, OutputFolder, describe_draft};
pub(crate) use self::layout::is_shard_name;
pub(crate) use self::log::{Log, is_run};
pub(crate) use self::state::{Draft, State};
#[cfg(feature = "runner")]
pub(crate) use self::unit_files::{StoredShards, UnitFiles};
pub use self::verify::{Problem, Verification};
#[cfg(feature = "runner")]
pub(crate) use self::writer::Writer;
