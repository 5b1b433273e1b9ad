//! The library and the `wordpiece` binary, as their users meet them. One binary, since linking is slow.

mod commands;
mod crashes;
mod damage;
mod docs;
mod formats;
mod inputs;
mod kernels;
mod loader;
mod loading;
mod parity;
mod shards;
mod support;
mod train;
