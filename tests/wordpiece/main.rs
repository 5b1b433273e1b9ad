//! The library and the `wordpiece` binary, as their users meet them. One binary, since linking is slow.

mod answers;
mod appending;
mod archives;
mod changes;
mod chunks;
mod commands;
mod conll;
mod crashes;
mod damage;
mod disguises;
mod docs;
mod documents;
mod formats;
mod hold_outs;
mod hub;
mod inputs;
mod json_growth;
mod kernels;
mod label_values;
mod labels;
mod labels_several;
mod loader;
mod loading;
mod mixtures;
mod models;
mod moved;
mod pinned;
mod properties;
mod reading;
mod replacing;
mod retrieval;
mod serving;
mod shaping;
mod shards;
mod splits;
mod streams;
mod support;
#[path = "../support/texts.rs"]
mod texts;
mod train;
#[path = "../support/twins.rs"]
#[expect(dead_code, reason = "the tests of exactness use the rest")]
mod twins;
mod workbooks;
