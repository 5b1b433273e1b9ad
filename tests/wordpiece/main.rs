//! The library and the `wordpiece` binary, as their users meet them. One binary, since linking is slow.

mod changes;
mod commands;
mod crashes;
mod damage;
mod docs;
mod formats;
mod hub;
mod inputs;
mod kernels;
mod loader;
mod loading;
mod parity;
mod properties;
mod shards;
mod support;
mod train;
