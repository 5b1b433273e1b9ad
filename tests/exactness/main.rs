//! Every family of tokenizers against the `tokenizers` crate. `.ci/arm` runs these on Arm too, so they need none
//! of the features that are slow to build.

mod chunks;
mod spaces;
mod subwords;
#[path = "../support/texts.rs"]
mod texts;
#[path = "../support/twins.rs"]
mod twins;
mod wordpiece;
