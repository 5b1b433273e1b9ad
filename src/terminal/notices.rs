//! Warnings that have no summary to go into.

use std::io::Write;

use super::printable;
use crate::error::hide_contained_panics;

/// Prints the crate's notices, such as that of a store's outage, on stderr.
struct Notices;

impl log::Log for Notices {
    fn enabled(&self, metadata: &log::Metadata) -> bool {
        ["wordpiece_arrow", "datafusion_wordpiece"]
            .iter()
            .any(|ours| metadata.target().starts_with(ours))
    }

    fn log(&self, record: &log::Record) {
        if self.enabled(record.metadata()) {
            let notice = record.args().to_string();
            // A failure of stderr has nowhere to be reported.
            let _ = writeln!(std::io::stderr(), "warning: {}", printable(&notice));
        }
    }

    fn flush(&self) {}
}

/// Makes notices appear on stderr, and keeps a parser's panic at a damaged file off it. It does nothing in a program that
/// has a logger of its own.
pub fn show_notices() {
    if log::set_logger(&Notices).is_ok() {
        log::set_max_level(log::LevelFilter::Warn);
        hide_contained_panics();
    }
}
