//! The ETL job: find the input, plan, run and publish. `docs/jobs.md` explains its guarantees, and
//! `docs/design.md` its pipeline.

mod blueprint;
mod changes;
mod claim;
#[cfg(test)]
mod faults;
mod job;
mod kept;
mod plan;
mod plan_file;
mod row_group;
mod settings;
#[cfg(test)]
mod stress;
mod summary;
mod tokenize;
mod unit;

pub use self::job::EncodeJob;
pub use self::plan::Plan;
pub use self::settings::OnNull;
#[cfg(feature = "cli")]
pub(crate) use self::settings::parse_size;
pub use self::summary::Summary;
pub use crate::pipeline::{Progress, Workers};
pub use crate::source::{InputFormat, InputOptions, OnBadRow};
