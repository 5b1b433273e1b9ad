//! The docs' commands and the examples do what they show.
#![cfg(unix)]

use crate::support::{ROOT, Scratch};

#[path = "../support/docs.rs"]
mod pages;

#[test]
fn the_commands_in_the_docs_print_what_they_show() {
    assert!(pages::check_pages(ROOT.as_ref(), env!("CARGO_BIN_EXE_wordpiece")) > 10);
}

#[test]
fn the_readmes_first_command_runs_the_main_job() {
    let readme = std::fs::read_to_string(format!("{ROOT}/README.md")).unwrap();
    let scratch = Scratch::new();
    let command = readme
        .lines()
        .find_map(|line| line.strip_prefix("cargo run --release -- "))
        .unwrap();
    std::os::unix::fs::symlink(format!("{ROOT}/examples"), scratch.path("examples")).unwrap();
    assert_eq!(
        scratch.json(&Vec::from_iter(
            command.split_whitespace().take_while(|word| *word != "#")
        ))["rows"],
        8
    );
}
