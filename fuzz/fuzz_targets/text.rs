//! Transcoding, lines, headers, records, JSON, CoNLL, archives and Arrow's messages.
//! The first byte chooses the format and the options.
#![no_main]

use libfuzzer_sys::fuzz_target;

const NAMES: [&str; 5] = ["a.csv", "a.tsv", "a.json", "a.txt", "a.conll"];

fuzz_target!(|data: &[u8]| {
    let Some((choice, content)) = data.split_first() else {
        return;
    };
    let folder = tempfile::tempdir().unwrap();
    let input = folder
        .path()
        .join(NAMES[usize::from(choice >> 4) % NAMES.len()]);
    std::fs::write(&input, content).unwrap();
    let on_bad_row = if choice & 4 == 0 { "fail" } else { "skip" };
    let kept = if choice & 8 == 0 { "text" } else { "id" };
    let job = wordpiece_fuzz::job(&input).keep([kept]);
    match job.set("on_bad_row", on_bad_row).unwrap().run() {
        // A packed file may hold more rows than bytes.
        Ok(_) if content.starts_with(b"PK") => {}
        Ok(summary) => assert!(summary.totals.rows <= content.len() as u64),
        Err(error) => assert!(error.file().is_some(), "{error}"),
    }
});
