//! The ETL job: find the input, plan, run and publish. `docs/jobs.md` explains its guarantees.

mod chunk;
mod claim;
#[cfg(test)]
mod faults;
mod gather;
pub(crate) mod input;
mod job;
mod plan;
mod plan_file;
mod pump;
pub(crate) mod scan;
pub(crate) mod settings;
mod unit;
mod workers;

pub use self::input::options::{InputFormat, InputOptions, OnBadRow};
pub use self::job::EncodeJob;
pub use self::plan::{Plan, Summary};
pub use self::settings::OnNull;
pub use self::workers::{Progress, Workers};
