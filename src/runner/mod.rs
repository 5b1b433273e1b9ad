//! The ETL job: find the input, plan, run and publish. `docs/jobs.md` explains its guarantees, and
//! `docs/design.md` its pipeline.

mod answers;
mod blueprint;
mod changes;
mod claim;
#[cfg(test)]
mod faults;
mod folder;
mod job;
mod kept;
mod labels;
mod plan;
mod plan_file;
mod publish;
mod request;
mod row_group;
mod schema;
mod settings;
mod shape;
mod stated;
#[cfg(test)]
mod stress;
mod summary;
mod texts;
mod tokenize;
mod unfinished;
mod unit;

pub use self::job::EncodeJob;
pub use self::plan::Plan;
pub use self::settings::OnNull;
#[cfg(feature = "cli")]
pub(crate) use self::settings::parse_size;
pub use self::stated::ColumnType;
#[cfg(feature = "cli")]
pub(crate) use self::stated::parse_types;
pub use self::summary::Summary;
pub(crate) use self::unfinished::Unfinished;
pub use crate::pipeline::{Progress, Workers};
pub use crate::source::{InputFormat, InputOptions, LineEnds, OnBadRow, RowStream};
