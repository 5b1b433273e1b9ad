//! The job's reader of page headers, and the loader's reader of pages.
#![no_main]

use libfuzzer_sys::fuzz_target;
use wordpiece_arrow::loader::{Loader, LoaderOptions};

fuzz_target!(init: wordpiece_fuzz::allow_contained_panics(), |data: &[u8]| {
    let folder = tempfile::tempdir().unwrap();
    let input = folder.path().join("a.parquet");
    std::fs::write(&input, data).unwrap();
    let _ = wordpiece_fuzz::job(&input).run();
    let loader = Loader::open(input.to_str().unwrap(), LoaderOptions::new(4).pad_id(0));
    let _ = loader.and_then(|loader| Ok(loader.epoch(0)?.take(100).count()));
});
