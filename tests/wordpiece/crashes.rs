//! The real binary, stopped in the middle of a job.

use std::process::{Child, Command, Stdio};

use crate::shards::corpus;
use crate::support::{Scratch, assert_mentions, outcome};

fn job(output: &str) -> [&str; 8] {
    [
        "encode",
        "in",
        "--output",
        output,
        "--shard-size",
        "20kB",
        "--context-size",
        "64",
    ]
}

fn prepare() -> Scratch {
    let scratch = Scratch::new();
    scratch.parquet("in", &corpus(60_000, 20).1, 1000);
    scratch.stdout(&job("clean"));
    scratch
}

fn start_and_await_a_shard(scratch: &Scratch, output: &str) -> Child {
    let mut child = scratch
        .command(&job(output))
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    while scratch.shard_paths(output).is_empty() && child.try_wait().unwrap().is_none() {
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
    child
}

#[track_caller]
fn finishes_as_a_clean_run(scratch: &Scratch, output: &str) {
    let survivors = scratch.shard_paths(output).len();
    assert_eq!(
        scratch.json(&[&job(output)[..], &["--threads", "3"]].concat())["reused_shards"],
        survivors
    );
    assert!(scratch.shard_bytes(output) == scratch.shard_bytes("clean"));
    assert_eq!(
        std::fs::read_dir(scratch.path(&format!("{output}/.wordpiece/staging")))
            .unwrap()
            .count(),
        0
    );
    scratch.stdout(&["verify", output]);
}

#[test]
#[cfg(unix)]
fn after_a_kill_or_ctrl_c_the_same_command_finishes() {
    let scratch = prepare();
    for signal in ["KILL", "INT", "TERM"] {
        let child = start_and_await_a_shard(&scratch, signal);
        assert!(
            Command::new("sh")
                .args(["-c", &format!("kill -{signal} {}", child.id())])
                .status()
                .unwrap()
                .success()
        );
        let output = child.wait_with_output().unwrap();
        assert!(!output.status.success());
        if signal != "KILL" {
            assert_mentions(outcome(output).2, &["interrupted", "same command"]);
        }
        finishes_as_a_clean_run(&scratch, signal);
    }
}

/// A limit on the size of files makes writes fail as a full disk does.
#[test]
#[cfg(unix)]
fn after_a_full_disk_the_same_command_finishes() {
    let scratch = prepare();
    let limited = [
        "-c",
        "trap '' XFSZ; ulimit -f 600; exec \"$@\"",
        "sh",
        env!("CARGO_BIN_EXE_wordpiece"),
    ];
    let (code, _, stderr) = outcome(
        Command::new("sh")
            .args(limited)
            .args(job("out"))
            .current_dir(scratch.path(""))
            .env("POSIXLY_CORRECT", "1")
            .output()
            .unwrap(),
    );
    assert_eq!(code, 1);
    assert_mentions(stderr, &["/out/", "too large"]);
    finishes_as_a_clean_run(&scratch, "out");
}

#[test]
fn racing_runs_both_succeed() {
    let scratch = prepare();
    let racers = [(); 3].map(|()| {
        scratch
            .command(&job("out"))
            .stderr(Stdio::piped())
            .spawn()
            .unwrap()
    });
    for (code, _, stderr) in racers.map(|racer| outcome(racer.wait_with_output().unwrap())) {
        assert_eq!(code, 0, "{stderr}");
    }
    finishes_as_a_clean_run(&scratch, "out");
}
