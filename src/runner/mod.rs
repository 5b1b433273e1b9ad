//! The ETL job: find the input, plan, run and publish. `docs/jobs.md` explains its guarantees, and
//! `docs/design.md` its pipeline.

mod changes;
mod claim;
mod hold_out;
mod job;
mod kept;
mod layouts;
mod like;
mod manifest;
mod options;
mod output;
mod pairing;
mod plan;
mod planned_run;
mod planning;
mod precedent;
mod preparing;
mod rereading;
mod resolved;
mod row_group;
mod schema;
mod settings;
mod stated;
mod summary;
mod targets;
#[cfg(test)]
mod tests;
mod texts;
mod tokenize;
mod unit;
mod validation;

pub use self::job::EncodeJob;
pub(crate) use self::manifest::Unfinished;
#[cfg(feature = "cli")]
pub(crate) use self::options::JobSettings;
pub use self::options::OnNull;
pub use self::output::Splits;
pub use self::plan::Plan;
pub use self::stated::ColumnType;
pub use self::summary::{SplitSummary, Summary};
pub(crate) use self::targets::TARGET_OPTIONS;
pub use crate::pipeline::{Progress, Workers};
pub use crate::source::{InputFormat, InputOptions, LineEnds, ListMeaning, OnBadRow, RowStream};
