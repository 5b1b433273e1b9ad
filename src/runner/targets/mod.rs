//! Targets: what a model is to learn from each row, such as its label or its answer.
//!
//! A target turns one column of the input into columns of the shards. `docs/design.md` tells how to add one.

mod answers;
pub(super) mod labels;
mod target;
mod values;

use serde_json::{Map, Value};

pub(super) use self::target::{Noun, Target, TargetInput, TargetRows};
pub(super) use self::values::{BatchValues, Converted, Mark, Presence};
use super::options::JobSettings;

/// Each line names the option that holds a target's input column, and a function that makes the target from that
/// column's name and the job's settings.
macro_rules! registry {
    ($($option:ident => $new:path,)*) => {
        pub(crate) const TARGET_OPTIONS: &[&str] = &[$(stringify!($option)),*];

        impl JobSettings {
            /// The job's targets, in the order of their columns in a batch and in a shard.
            pub(super) fn targets(&self) -> Vec<Box<dyn Target>> {
                let named = [$(
                    self.$option
                        .as_deref()
                        .map(|column| Box::new($new(column, self)) as Box<dyn Target>),
                )*];
                named.into_iter().flatten().collect()
            }

            /// The options that name the targets' columns.
            pub(super) fn target_options(&mut self) -> Vec<&mut Option<String>> {
                vec![$(&mut self.$option),*]
            }
        }
    };
}

// The order is part of the shards' bytes, so a new target goes last.
registry! {
    label_column => labels::Labels::new,
    answer_column => answers::Answers::new,
}

/// What targets have decided while planning, each under the plural of its [`Noun`].
pub(super) type Decisions = Map<String, Value>;
